#include "tapdbg/align/forward_pass.h"

#include <algorithm>
#include <map>

#include "tapdbg/base/text.h"
#include "tapdbg/engine/inputs.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/nn/total_loss.h"
#include "tapdbg/watch/query.h"

namespace tapdbg::align {
namespace {

// A capture stores the first state of a recurrent layer as a field, since its size follows the batch.
bool is_always_zero(const Trainer& trainer, size_t field) {
  if (!trainer.spec().data->batches) return false;
  Dataset& rows = trainer.data()->train();
  std::vector<float> values(element_count(rows.fields()[field].shape));
  std::vector<float*> buffers(field + 1);
  buffers[field] = values.data();
  for (int64_t row = 0; row < rows.size(); ++row) {
    rows.read({}, row, 1, {buffers});
    if (std::ranges::any_of(values, [](float value) { return value != 0; })) return false;
  }
  return true;
}

// A model without data has its inputs' shapes, but its loss needs targets.
std::unique_ptr<StepGraph> build_with_targets(Trainer& trainer, StepVariant variant) {
  std::unique_ptr<StepGraph> step = trainer.build(variant);
  if (trainer.data() != nullptr) return step;
  std::map<std::string, Tensor> targets;
  for (const std::string& key : trainer.spec().step.output_keys()) {
    const Expr output = step->names.find(dotted("y_pred", key));
    if (!output || output.rank() == 0) continue;
    Shape shape = output.shape();
    if (const Loss* loss = trainer.spec().step.builtin_loss(key); loss != nullptr && loss->labels == Loss::Labels::ids)
      shape.pop_back();
    targets.emplace(dotted("y_true", key), Tensor(shape));
  }
  return trainer.build(variant, std::move(targets));
}

}  // namespace

ForwardPass::ForwardPass(Trainer& trainer, StepVariant variant)
    : trainer_(trainer), program_(trainer.compile_dry_run(build_with_targets(trainer, variant), {})) {
  const Scope& names = step().names;
  for (const Name& name : names.names()) {
    using enum Name::Role;
    if (!name.alias_of.empty() || (name.role != value && name.role != activation && name.role != internal)) continue;
    if (const Expr node = find_if_possible(names, name.text); node && node.dtype() == DType::float32)
      named_.emplace_back(name, node);
  }
  const std::vector<bool> follows_gradient = find_weights();
  std::erase_if(named_, [&](const auto& entry) { return follows_gradient[entry.second->id]; });

  std::vector<Expr> ends;
  const size_t loss_count = std::min(trainer.spec().step.loss_names().size(), step().means.size());
  losses_.assign(step().means.begin(), step().means.begin() + static_cast<int64_t>(loss_count));
  ends.reserve(losses_.size() + named_.size());
  for (const NamedExpr& loss : losses_) ends.push_back(loss.value);
  for (const auto& [name, node] : named_) ends.push_back(node);
  for (const Stored& weight : weights_)
    if (weight.changed && !weight.trained) ends.push_back(step().latest(weight.node));
  collect(std::move(ends));
  std::erase_if(named_, [&](const auto& entry) { return !follows_source(entry.second); });
}

// Returns which nodes are computed from a gradient, other than by way of an updated weight.
std::vector<bool> ForwardPass::find_weights() {
  std::unordered_map<size_t, size_t> by_new_value;
  for (const Variables::Variable& variable : trainer_.variables().all()) {
    const auto is_fitted_by = [&](const Adaptation& each) {
      return each.centre->op->storage() == variable.tensor.get() || each.width->op->storage() == variable.tensor.get();
    };
    if (variable.role == Variables::Role::state && std::ranges::none_of(step().adaptations, is_fitted_by)) continue;
    if (variable.tensor->dtype() != DType::float32) continue;
    const Expr node = step().variable({.name = variable.name, .shape = variable.shape, .role = variable.role});
    const bool trained = step().names.knows(variable.name + ".update");
    const bool changed = step().latest(node) != node;
    if (changed) by_new_value[step().latest(node)->id] = weights_.size();
    weights_.push_back(
        {variable.name, node, weight_elements_, trained, trained || changed, variable.role == Variables::Role::fitted});
    weight_elements_ += node.size();
  }
  std::vector<bool> follows(step().graph.size());
  for (size_t id = 0; id < follows.size(); ++id) {
    const Expr node = step().graph[id];
    follows[id] = node->differentiated || std::ranges::any_of(node->inputs, [&](Expr in) { return follows[in->id]; });
    if (!follows[id] || !by_new_value.contains(id)) continue;
    Stored& weight = weights_[by_new_value[id]];
    weight.trained = true;
    updated_[id] = weight.node;
    follows[id] = false;
  }
  return follows;
}

void ForwardPass::collect(std::vector<Expr> pending) {
  while (!pending.empty()) {
    const Expr node = pending.back();
    pending.pop_back();
    if (!positions_.try_emplace(node->id).second) continue;
    nodes_.push_back(node);
    pending.insert(pending.end(), inputs(node).begin(), inputs(node).end());
  }
  std::ranges::sort(nodes_, {}, [](Expr node) { return node->id; });
  consumers_.resize(nodes_.size());
  for (const Expr node : nodes_) {
    positions_[node->id] = follows_source_.size();
    bool follows = is_source(node);
    for (const Expr input : inputs(node)) {
      std::vector<Expr>& readers = consumers_[position(input)];
      if (readers.empty() || readers.back() != node) readers.push_back(node);
      follows = follows || follows_source(input);
    }
    follows_source_.push_back(follows);
  }
}

size_t ForwardPass::weight_holding(int64_t element) const {
  return std::ranges::upper_bound(weights_, element, {}, &Stored::first) - weights_.begin() - 1;
}

std::vector<float> ForwardPass::all_weights() const {
  std::vector<float> all(weight_elements_);
  for (const Stored& weight : weights_) std::ranges::copy(weight.values(), all.begin() + weight.first);
  return all;
}

void ForwardPass::set_weights(std::span<const float> all) const {
  for (const Stored& weight : weights_)
    std::ranges::copy(all.subspan(weight.first, weight.node.size()), weight.values().begin());
}

std::span<const Expr> ForwardPass::inputs(Expr node) const {
  const auto weight = updated_.find(node->id);
  if (weight != updated_.end()) return {&weight->second, 1};
  if (node->op->is_view()) return std::span(node->inputs).last(1);
  const bool is_product = node->op->family() == Op::Family::matrix_product;
  return std::span(node->inputs).first(is_product ? std::min<size_t>(2, node->inputs.size()) : node->inputs.size());
}

bool ForwardPass::is_source(Expr node) const {
  if (!node->inputs.empty()) return node->op->family() == Op::Family::random_draw;
  if (const std::optional<size_t> field = step().field_of(node)) return !is_always_zero(trainer_, *field);
  if (trainer_.data() == nullptr && (node->origin->pass == Pass::data || !target_name(node).empty())) return true;
  // A single number for each step is a setting, such as a rate, and the program keeps its own.
  return std::ranges::count(step().carried, node, &CarriedState::start) > 0 ||
         (node.size() > 1 && std::ranges::count(step().per_step, node) > 0);
}

std::string ForwardPass::target_name(Expr node) const {
  for (const auto& [name, value] : step().overrides)
    if (step().names.find(name) == node) return name;
  return "";
}

std::string ForwardPass::source_name(Expr node) const {
  const std::string target = target_name(node);
  return target.empty() ? node->origin->name : target;
}

void ForwardPass::want(std::vector<Expr> outputs, Given given) {
  program_.wanted = outputs.size();
  program_.plan = Plan({.outputs = std::move(outputs), .given = std::move(given), .fused = !trainer_.options().eager});
}

void ForwardPass::fill_for_step(int64_t number) const {
  const Calendar& calendar = trainer_.calendar();
  const int64_t listed = std::max(number, calendar.first_step());
  step().graph.draw_counter()->integers()[0] = number;
  // They are the first two nodes, whatever a script has done with their names.
  step().graph[0]->op->storage()->integers()[0] = number;
  step().graph[1]->op->storage()->integers()[0] = calendar.epoch_of(listed);
  if (!step().per_step.empty()) read_per_step(step(), *trainer_.data()->per_step(), calendar.position_of(listed));
}

void ForwardPass::fill_with_first_batch() const {
  if (trainer_.data() == nullptr) return;
  const std::unique_ptr<StepGraph> first = trainer_.build(trainer_.first_variant());
  read_batch(*first, trainer_.data()->train(), {trainer_.spec().data->shuffle, 1}, 0);
  for (size_t i = 0; i < first->fields.size(); ++i) {
    const std::span<float> from = first->fields[i].value->op->storage()->floats();
    const std::span<float> to = step().fields[i].value->op->storage()->floats();
    for (size_t element = 0; element < to.size(); ++element) to[element] = from[element % from.size()];
  }
}

std::vector<int64_t> ForwardPass::sources(Expr node, int64_t element, size_t input) const {
  if (node->op->map()) return {broadcast_source(node->inputs[input].shape(), node.shape(), element)};
  if (node->op->is_view()) input = node->inputs.size() - 1;
  return node->op->sources(node, element, input, [this](Expr other) { return value(other); });
}

bool ForwardPass::is_pointwise(Expr node) const {
  if (node->op->map() || node->op->is_view()) return true;
  const Op::Family family = node->op->family();
  if (node.size() == 0 || (family != Op::Family::other && family != Op::Family::lookup)) return false;
  for (size_t input = 0; input < node->inputs.size(); ++input)
    if (sources(node, node.size() - 1, input).size() > 1) return false;
  return !node->inputs.empty();
}

bool ForwardPass::only_moves(Expr node) const {
  if (node->op->map()) return node->op->map() == Map::copy;
  if (!is_pointwise(node)) return false;
  if (node->op->is_view() || node->op->family() == Op::Family::lookup) return true;
  size_t count = 0;
  for (size_t input = 0; input < node->inputs.size(); ++input) count += sources(node, 0, input).size();
  return count <= 1;
}

}  // namespace tapdbg::align
