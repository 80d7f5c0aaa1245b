#include "tapdbg/plan/schedule.h"

#include <algorithm>
#include <map>
#include <typeindex>
#include <unordered_map>

#include "tapdbg/graph/op.h"
#include "tapdbg/plan/fused_loop.h"

namespace tapdbg {
namespace {

// The nodes that a request needs, inputs first.
std::vector<Expr> needed_nodes(const PlanRequest& request) {
  std::vector<Expr> pending = request.outputs;
  pending.insert(pending.end(), request.checked.begin(), request.checked.end());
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
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  std::ranges::sort(needed, {}, [](Expr node) { return node->id; });
  return needed;
}

// Nodes that agree in all of this have one value, which is computed once.
struct Identity {
  std::vector<size_t> inputs;  // The numbers of their values.
  std::type_index op;
  Attributes attributes;
  DType dtype;
  std::vector<Shape> shapes;  // The result's, then those of the inputs, which may be views of one value.

  auto operator<=>(const Identity&) const = default;
};

Identity identity_of(const Schedule::Value& value) {
  const Op& op = *value.node->op;
  Identity identity{value.inputs, typeid(op), op.attributes(), value.node.dtype(), {value.node.shape()}};
  for (const Expr input : value.node->inputs) identity.shapes.push_back(input.shape());
  return identity;
}

void number_values(const PlanRequest& request, Schedule& schedule) {
  const std::vector<Expr> nodes = needed_nodes(request);
  schedule.value_by_node.resize(nodes.empty() ? 0 : nodes.back()->id + 1);
  std::unordered_map<size_t, const void*> given;
  for (const auto& [node, value] : request.given) given[node->id] = value.data;
  std::map<Identity, size_t> known;
  for (const Expr node : nodes) {
    size_t& number = schedule.value_by_node[node->id];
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
    const auto [entry, is_new] = known.try_emplace(identity_of(value), schedule.values.size());
    if (is_new) schedule.values.push_back(std::move(value));
    number = entry->second;
  }
}

// An element-wise value joins the stage that made its latest input, so that the input is still in cache; or else the
// last stage. `earliest` is the first stage that it may be in.
int stage_to_join(const Schedule& schedule, const Schedule::Value& value, int earliest) {
  for (const int candidate : {earliest, static_cast<int>(schedule.stages.size()) - 1}) {
    if (candidate == Schedule::kNoStage) continue;
    const Schedule::Stage& stage = schedule.stages[candidate];
    if (stage.elementwise && !stage.constant && stage.values.size() < FusedLoop::kMostSteps &&
        schedule.values[stage.values[0]].node.size() == value.node.size())
      return candidate;
  }
  return Schedule::kNoStage;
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
  for (const size_t input : value.inputs) {
    Schedule::Value& read = schedule.values[input];
    read.kept = read.kept || read.constant;
    if (value.stage < read.last_stage) continue;
    read.last_stage = value.stage;
    read.last_reader = number;
  }
}

}  // namespace

Schedule::Schedule(const PlanRequest& request) {
  number_values(request, *this);
  for (const Expr node : request.outputs) values[value_of(node)].kept = true;
  for (const Expr node : request.checked) values[value_of(node)].checked = true;
  std::unordered_map<size_t, size_t> replaced;
  for (const auto& [target, value] : request.updates) {
    values[value_of(value)].kept = true;
    replaced[value_of(value)] = value_of(target);
  }
  for (size_t number = 0; number < values.size(); ++number) {
    if (values[number].storage != nullptr) continue;
    // An update waits for the readers of what it replaces, so that it can be made in place.
    place(*this, number, request.fused, replaced.contains(number) ? values[replaced[number]].last_stage : kNoStage);
  }
}

}  // namespace tapdbg
