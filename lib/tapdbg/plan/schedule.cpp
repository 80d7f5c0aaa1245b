#include "tapdbg/plan/schedule.h"

#include <algorithm>
#include <memory_resource>
#include <span>
#include <typeindex>
#include <unordered_map>

#include "tapdbg/base/hash.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/plan/fused_loop.h"
#include "tapdbg/plan/lookahead.h"
#include "tapdbg/plan/sweeps.h"

namespace tapdbg {
namespace {

// The nodes that a request needs, inputs first.
std::vector<Expr> needed_nodes(const PlanRequest& request) {
  std::vector<Expr> pending = request.outputs;
  pending.insert(pending.end(), request.checked.begin(), request.checked.end());
  for (const Measurement& measurement : request.measured) pending.push_back(measurement.value);
  for (const Update& update : request.updates) pending.insert(pending.end(), {update.target, update.value});
  std::vector<Expr> needed;
  std::vector<bool> seen(pending.empty() ? 0 : pending[0].graph().size());
  for (const auto& [node, value] : request.given) {
    seen[node->id] = true;
    needed.push_back(node);
  }
  while (!pending.empty()) {
    const Expr node = pending.back();
    pending.pop_back();
    if (seen[node->id]) continue;
    seen[node->id] = true;
    needed.push_back(node);
    pending.insert(pending.end(), node->inputs.begin(),
                   node->op->is_view() ? node->inputs.begin() + 1 : node->inputs.end());
  }
  std::ranges::sort(needed, {}, [](Expr node) { return node->id; });
  return needed;
}

// Nodes that agree in all of this have one value, which is computed once.
struct Identity {
  std::type_index op;
  std::pmr::vector<int64_t> numbers;

  bool operator==(const Identity&) const = default;
};

struct HashIdentity {
  size_t operator()(const Identity& identity) const { return hash_bytes(std::as_bytes(std::span(identity.numbers))); }
};

// The type, the attributes, the inputs' values, and the shapes: those of the inputs too, which may be views of one
// value.
Identity identity_of(const Schedule::Value& value, std::pmr::memory_resource& memory) {
  const Op& op = *value.node->op;
  constexpr size_t kUsualLength = 16;
  Identity identity{typeid(op), std::pmr::vector<int64_t>(&memory)};
  identity.numbers.reserve(kUsualLength);
  identity.numbers.push_back(static_cast<int64_t>(value.node.dtype()));
  const auto append = [&](const auto& list) {
    identity.numbers.push_back(std::ssize(list));
    identity.numbers.insert(identity.numbers.end(), list.begin(), list.end());
  };
  append(op.attributes());
  append(value.inputs);
  append(value.node.shape());
  for (const Expr input : value.node->inputs) append(input.shape());
  return identity;
}

void number_values(const PlanRequest& request, Schedule& schedule) {
  const std::vector<Expr> nodes = needed_nodes(request);
  if (nodes.empty()) return;
  schedule.first_node = nodes.front()->id;
  schedule.value_by_node.resize(nodes.back()->id + 1 - schedule.first_node);
  std::unordered_map<size_t, const void*> given;
  for (const auto& [node, value] : request.given) given[node->id] = value.data;
  schedule.values.reserve(nodes.size());
  std::pmr::monotonic_buffer_resource memory;  // Freeing many small pieces of a large graph misses the cache for each.
  std::pmr::unordered_map<Identity, size_t, HashIdentity> known(nodes.size(), &memory);
  for (const Expr node : nodes) {
    size_t& number = schedule.value_by_node[node->id - schedule.first_node];
    if (given.contains(node->id)) {
      number = schedule.values.size();
      schedule.values.push_back({.node = node, .storage = const_cast<void*>(given[node->id])});
      continue;
    }
    if (node->op->is_view()) {
      number = schedule.value_of(node->inputs[0]);
      continue;
    }
    Schedule::Value value{.node = node, .constant = node->op->is_constant()};
    if (Tensor* tensor = node->op->storage()) value.storage = tensor->data();
    for (const Expr input : node->inputs) {
      value.inputs.push_back(schedule.value_of(input));
      value.constant = value.constant && schedule.values[value.inputs.back()].constant;
    }
    const auto [entry, is_new] = known.try_emplace(identity_of(value, memory), schedule.values.size());
    if (is_new) schedule.values.push_back(std::move(value));
    number = entry->second;
  }
}

// An element-wise value joins the stage that made its latest input, so that the input is still in cache; or else the
// last stage. `earliest` is the first stage that it may be in. But what the backward pass alone needs is not made in
// the forward pass, from where it would have to be kept.
int stage_to_join(const Schedule& schedule, const Schedule::Value& value, int earliest) {
  for (const int candidate : {earliest, static_cast<int>(schedule.stages.size()) - 1}) {
    if (candidate == Schedule::kNoStage) continue;
    const Schedule::Stage& stage = schedule.stages[candidate];
    const Expr first = schedule.values[stage.values[0]].node;
    const bool too_early = candidate + 1 < std::ssize(schedule.stages) && first->origin->pass == Pass::forward &&
                           value.node->origin->pass == Pass::backward;
    if (stage.elementwise && !stage.constant && stage.values.size() < FusedLoop::kMaxSteps &&
        first.size() == value.node.size() && !too_early)
      return candidate;
  }
  return Schedule::kNoStage;
}

void note_reads(Schedule& schedule, size_t number) {
  const Schedule::Value& value = schedule.values[number];
  for (const size_t input : value.inputs) {
    Schedule::Value& read = schedule.values[input];
    read.live_out = read.live_out || read.constant;
    if (value.stage < read.last_stage) continue;
    read.last_stage = value.stage;
    read.last_reader = number;
  }
}

// After the stages have changed places.
void renumber_stages(Schedule& schedule) {
  for (Schedule::Value& value : schedule.values) value.last_stage = Schedule::kNoStage;
  for (int stage = 0; stage < std::ssize(schedule.stages); ++stage) {
    for (const size_t number : schedule.stages[stage].values) {
      schedule.values[number].stage = stage;
      note_reads(schedule, number);
    }
  }
}

void place(Schedule& schedule, size_t number, bool fused, int earliest) {
  Schedule::Value& value = schedule.values[number];
  const bool elementwise = value.node->op->map().has_value();
  for (const size_t input : value.inputs)
    if (!schedule.values[input].constant) earliest = std::max(earliest, schedule.values[input].stage);
  if (fused && elementwise && !value.constant) value.stage = stage_to_join(schedule, value, earliest);
  if (value.stage == Schedule::kNoStage) {
    value.stage = static_cast<int>(schedule.stages.size());
    schedule.stages.push_back({{}, elementwise, value.constant});
  }
  schedule.stages[value.stage].values.push_back(number);
  note_reads(schedule, number);
}

}  // namespace

Schedule::Schedule(const PlanRequest& request) {
  number_values(request, *this);
  for (const Expr node : request.outputs) values[value_of(node)].live_out = true;
  for (const Expr node : request.checked) values[value_of(node)].checked = true;
  for (const Measurement& measurement : request.measured) values[value_of(measurement.value)].measured = true;
  std::unordered_map<size_t, size_t> replaced;
  for (const auto& [target, value] : request.updates) {
    values[value_of(value)].live_out = values[value_of(value)].is_update = true;
    replaced[value_of(value)] = value_of(target);
  }
  for (size_t number = 0; number < values.size(); ++number) {
    if (values[number].storage != nullptr) continue;
    // An update waits for the readers of what it replaces, so that it can be made in place.
    place(*this, number, request.fused, replaced.contains(number) ? values[replaced[number]].last_stage : kNoStage);
  }
  if (!request.fused) return;
  if (update_early(*this)) renumber_stages(*this);
  form_sweeps(*this);
  renumber_stages(*this);
}

}  // namespace tapdbg
