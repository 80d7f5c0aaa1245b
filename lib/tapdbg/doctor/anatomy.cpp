#include "tapdbg/doctor/anatomy.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "tapdbg/graph/alias.h"
#include "tapdbg/graph/arrays.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/graph/views.h"

namespace tapdbg {
namespace {

// The last node through which all of `ends` are computed, on the paths that `follows` allows. Nothing if those paths
// start from several.
Expr common_source(const std::vector<Expr>& ends, const std::function<bool(Expr node, Expr input)>& follows) {
  std::map<size_t, Expr> open;
  for (const Expr end : ends) open[end->id] = end;
  while (open.size() > 1) {
    const Expr last = open.extract(std::prev(open.end())).mapped();
    if (std::ranges::none_of(last->inputs, [&](Expr input) { return follows(last, input); })) return {};
    for (const Expr input : last->inputs)
      if (follows(last, input)) open[input->id] = input;
  }
  return open.empty() ? Expr() : open.begin()->second;
}

// A weight that the step has already changed counts as a weight, not as a result of the batch.
bool is_updated_variable(Expr node) { return node->origin->pass == Pass::update; }

// The last axis with that many entries. If there are several, as with as many classes as positions, it is the one along
// which `lookup` picks.
std::optional<int64_t> class_axis(Expr lookup, const Shape& shape, int64_t classes) {
  const Shape& table = lookup->inputs[0].shape();
  const int64_t along = std::ranges::mismatch(table, lookup.shape()).in1 - table.begin();
  const bool keeps_axes = lookup.rank() == std::ssize(table) && along < lookup.rank();
  const int64_t inner = keeps_axes ? axis_view(table, along).inner : 1;
  std::optional<int64_t> found;
  for (int64_t axis = std::ssize(shape); axis-- > 0;)
    if (shape[axis] == classes && (!found || axis_view(shape, axis).inner == inner)) found = axis;
  return found;
}

uint64_t bit_for(size_t number) { return uint64_t{1} << number % 64; }

}  // namespace

Expr target_by_sample(const LossComparison& comparison, int64_t samples) {
  const Expr target = comparison.target;
  if (target.size() % samples != 0) return {};
  return target.rank() > 1 && target.shape()[0] == samples ? target : reshape(target, {samples, -1});
}

Expr output_by_sample(const LossComparison& comparison, int64_t samples) {
  const Expr target = target_by_sample(comparison, samples);
  const Expr output = comparison.output();
  if (!target || !comparison.by_ids) return target ? reshape(output, target.shape()) : Expr();
  const int64_t classes = output.size() / target.size();
  const std::optional<int64_t> axis = class_axis(comparison.meeting, output.shape(), classes);
  if (!axis || output.size() % target.size() != 0) return {};
  const Expr classes_last = moveaxis(output, *axis, -1);
  return reshape(classes_last, target.size() == samples ? Shape{samples, classes} : Shape{samples, -1, classes});
}

bool rearranges(Expr node) {
  return node->op->is_view() || (node->inputs.size() == 1 && !node->op->map() && node->op->passes_gradient(0) &&
                                 node->op->family() == Op::Family::other);
}

bool passes_gradient(Expr node, size_t input) {
  return (node->op->passes_gradient(input) || original_of(node)) && node.dtype() == DType::float32;
}

bool is_any_of(Expr node, std::initializer_list<Map> maps) {
  return node->op->map() && std::ranges::count(maps, *node->op->map()) > 0;
}

bool is_probability(Expr node) { return node->logits || node->op->map() == Map::sigmoid; }

bool LossComparison::subtracts() const { return meeting->op->map() == Map::subtract; }

Anatomy::Anatomy(const StepGraph& step, const StepSpec& spec) : facts_(step.graph.size()) {
  for (const std::string& name : spec.loss_names())
    if (const auto mean = std::ranges::find(step.means, name, &NamedExpr::name); mean != step.means.end())
      losses.push_back(mean->value);
  if (losses.empty()) return;
  trace_forward(step);
  trace_backward();
  find_heads_and_inputs(step);
  find_shared();
  find_running_statistics(step);
  for (const Expr node : nodes) {
    if (!in_tail(node)) continue;
    const auto model_side = std::ranges::find_if(node->inputs, [this](Expr input) { return is_activity(input); });
    const auto data_side = std::ranges::find_if(node->inputs, [this](Expr input) { return is_data(input); });
    if (model_side != node->inputs.end() && data_side != node->inputs.end() && data_side->size() > 1)
      compare(node, *model_side, *data_side);
  }
}

bool Anatomy::applies_weight(Expr node) const {
  return node.size() > 1 && is_fed(node) &&
         std::ranges::any_of(node->inputs, [this](Expr input) { return is_learned(input) && !is_fed(input); });
}

void Anatomy::trace_forward(const StepGraph& step) {
  std::set<const Tensor*> weights;
  for (const Variables::Variable& variable : step.variables.all())
    if (variable.role == Variables::Role::weight) weights.insert(variable.tensor.get());
  for (size_t i = 0; i < step.fields.size(); ++i) facts_[step.fields[i].value->id].fields = bit_for(i);
  for (size_t id = 0; id < facts_.size(); ++id) {
    const Expr node = losses[0].graph()[id];
    facts_[id].learned = weights.contains(node->op->storage());
    for (const Expr input : node->inputs) {
      facts_[id].learned = facts_[id].learned || is_learned(input);
      if (!is_updated_variable(node)) facts_[id].fields |= facts(input).fields;
    }
  }
}

void Anatomy::trace_backward() {
  for (const Expr loss : losses) facts_[loss->id].in_loss = facts_[loss->id].gets_gradient = true;
  for (size_t id = facts_.size(); id-- > 0;) {
    const Expr node = losses[0].graph()[id];
    Facts& own = facts_[id];
    if (!own.in_loss) continue;
    nodes.push_back(node);
    if (is_updated_variable(node)) continue;
    own.in_model = own.in_model || applies_weight(node);
    const bool is_product = applies_weight(node) && node->op->family() == Op::Family::matrix_product;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      Facts& input = facts_[node->inputs[i]->id];
      input.in_loss = true;
      input.in_model = input.in_model || own.in_model;
      input.precedes_product = input.precedes_product || own.precedes_product || is_product;
      if (own.gets_gradient && passes_gradient(node, i) && node->inputs[i].dtype() == DType::float32)
        input.gets_gradient = true;
    }
  }
  std::ranges::reverse(nodes);
}

void Anatomy::find_heads_and_inputs(const StepGraph& step) {
  size_t heads = 0;
  uint64_t read = 0;
  for (const Expr node : nodes) {
    for (const Expr input : node->inputs) {
      if (applies_weight(node) && is_data(input)) read |= facts(input).fields;
      if (!in_tail(node) || !is_activity(input)) continue;
      if (!in_tail(input) && !is_head(input)) {
        facts_[input->id].is_head = true;
        facts_[input->id].heads = bit_for(heads++);
      }
      facts_[node->id].heads |= facts(input).heads;
    }
  }
  for (const Expr node : nodes)
    if (step.field_of(node) && (facts(node).fields & read) != 0) inputs.push_back(node);
}

void Anatomy::find_shared() {
  // By node: the mean or variance that it is a function of, element by element.
  std::map<size_t, Expr> statistic_of;
  std::set<size_t> found;
  for (const Expr node : nodes) {
    const std::string& op = node->origin->op;
    const bool is_sum = node->op->family() == Op::Family::sum && is_fed(node);
    if (is_updated_variable(node) || (is_sum && (op == "var" || op == "std" || op == "batch_normalization"))) {
      shared.push_back(node);
    } else if (is_sum && op == "mean") {
      statistic_of[node->id] = node;
    }
    for (const Expr input : node->op->map() || node->op->is_view() ? node->inputs : std::vector<Expr>()) {
      const auto known = statistic_of.find(input->id);
      if (known == statistic_of.end()) continue;
      const Expr statistic = known->second;
      if (node.size() == statistic.size()) {
        statistic_of[node->id] = statistic;
      } else if (node.size() >= statistic->inputs[0].size() && found.insert(statistic->id).second) {
        shared.push_back(statistic);  // It goes back to what it was taken of, as a pooled value does not.
      }
    }
  }
}

void Anatomy::find_running_statistics(const StepGraph& step) {
  const std::function<Expr(Expr)> of_batch = [&](Expr value) {
    if (in_loss(value) && is_fed(value)) return value;
    for (const Expr input : value->op->map() || value->op->is_view() ? value->inputs : std::vector<Expr>())
      if (const Expr source = input.size() == value.size() ? of_batch(input) : Expr()) return source;
    return Expr();
  };
  for (const auto& [variable, value] : step.updates) {
    // An optimizer's slot is made in the update pass.
    if (in_loss(variable) || is_updated_variable(variable) || !step.carried.empty()) continue;
    const Name* name = step.names.facts(variable->origin->name);
    if (name == nullptr || step.names.knows(name->text + ".update")) continue;
    const Expr statistic = of_batch(value);
    const std::string& op = statistic ? statistic->origin->op : "";
    if (op == "mean" || op == "var" || op == "batch_normalization") running_statistics.push_back({statistic, variable});
  }
}

void Anatomy::compare(Expr meeting, Expr model_side, Expr data_side) {
  const auto is_target = [&](Expr a) { return is_data(a) && (facts(a).fields & facts(data_side).fields) != 0; };
  const auto is_output = [&](Expr a) { return (facts(a).heads & facts(model_side).heads) != 0; };
  LossComparison found{.meeting = meeting, .complete = true};
  std::set<size_t> compared;  // The nodes of the tail that depend on the target.
  std::vector<Expr> outputs;
  std::vector<Expr> targets;
  for (const Expr node : nodes) {
    const auto knows_target = [&](Expr input) { return is_target(input) || compared.contains(input->id); };
    if (!in_tail(node) || std::ranges::none_of(node->inputs, knows_target)) continue;
    compared.insert(node->id);
    if (!is_output(node)) continue;
    if (!found.total && node.size() == 1) found.total = node;
    if (!found.loss && std::ranges::count(losses, node) > 0) found.loss = node;
    for (const Expr input : node->inputs) {
      if (is_target(input)) {
        targets.push_back(input);
      } else if (is_output(input) && !compared.contains(input->id)) {
        outputs.push_back(input);
      } else if (!is_output(input) && is_fed(input) && input.size() > 1) {
        found.complete = false;
      }
    }
  }
  if (compared.contains(model_side->id) || !found.loss) return;
  found.prediction = common_source(outputs, [&](Expr node, Expr input) { return in_tail(node) && is_output(input); });
  found.target = common_source(targets, [this](Expr, Expr input) { return is_fed(input); });
  if (!found.prediction || !found.target) return;
  // A crossentropy of logits needs only 1 - y.
  if (meeting->op->map() == Map::multiply && found.target == data_side && data_side->op->map() == Map::subtract &&
      literal_of(data_side->inputs[0]) == 1)
    found.target = data_side->inputs[1];
  add_comparison(found);
}

void Anatomy::add_comparison(LossComparison found) {
  const Expr meeting = found.meeting;
  found.by_ids = meeting->op->family() == Op::Family::lookup && found.prediction.size() > found.target.size();
  // A subscript makes positions of the ids.
  while (found.by_ids && found.target->origin == meeting->origin)
    found.target = *std::ranges::find_if(found.target->inputs, [this](Expr input) { return is_fed(input); });
  while (found.by_ids && found.prediction->origin == meeting->origin && found.prediction->op->is_view())
    found.prediction = found.prediction->inputs[0];
  found.scores = scores_behind(found.prediction);
  const auto is_same = [&](const LossComparison& other) {
    return other.prediction == found.prediction && other.target == found.target;
  };
  if (std::ranges::none_of(comparisons, is_same)) comparisons.push_back(found);
}

Expr Anatomy::scores_behind(Expr prediction) const {
  for (Expr node = prediction; node;) {
    if (node->logits) return node->logits;
    if (is_head(node)) return applies_weight(without_views(node)) ? node : Expr();
    std::vector<Expr> parts = node->inputs;
    std::erase_if(parts, [this](Expr input) { return !is_activity(input); });
    const Expr source = common_source(parts, [this](Expr a, Expr input) { return in_tail(a) && is_activity(input); });
    if (!source) return {};
    if (source.size() != node.size() || (!node->op->map() && !node->op->is_view()))
      return parts.size() == 1 && applies_weight(without_views(source)) ? node : Expr();
    const std::string& op = node->origin->op;
    if (source->origin != node->origin && (op == "log_softmax" || op == "log_sigmoid")) return source;
    node = source;
  }
  return {};
}

const LossComparison* Anatomy::graded() const {
  const auto found = std::ranges::find_if(comparisons, [](const LossComparison& each) {
    return each.complete && (each.by_ids || (each.scores && each.prediction.size() == each.target.size()));
  });
  return found == comparisons.end() ? nullptr : &*found;
}

}  // namespace tapdbg
