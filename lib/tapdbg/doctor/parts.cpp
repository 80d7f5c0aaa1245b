#include "tapdbg/doctor/parts.h"

#include <algorithm>
#include <map>
#include <set>

#include "tapdbg/base/text.h"
#include "tapdbg/doctor/anatomy.h"
#include "tapdbg/doctor/rewrite.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/transposes.h"
#include "tapdbg/graph/views.h"

namespace tapdbg {
namespace {

// Empty for an activation that has none.
std::string flat_part(const std::string& activation, const std::string& output) {
  if (activation == "relu" || activation == "relu6") return output + " == 0";
  if (activation == "tanh") return fmt::format("abs({}) > 0.98", output);
  if (activation == "sigmoid" || activation == "hard_sigmoid") return fmt::format("abs({} - 0.5) > 0.49", output);
  return "";
}

std::string with_units_last(const std::string& output, bool channels_first) {
  return channels_first ? fmt::format("moveaxis({}, 1, -1)", output) : output;
}

// A bias or a shift that was added just before has one element for each unit, and so shows their axis.
bool has_channels_first(Expr node) {
  // After a convolution, the node holds the elements as they are stored, and the next one shows them.
  const Expr next = node.graph()[node->id + 1];
  if (const auto layout = Layout::of_deferred(next); layout && next->inputs[0] == node)
    return layout->axis(1) == node.rank() - 1;
  for (Expr each = node; node.rank() > 2 && !each->inputs.empty() && (each->op->map() || each->op->is_view());) {
    for (const Expr operand : each->inputs) {
      const Shape& shape = operand.shape();
      if (operand.size() > 1 && std::ranges::count(shape, operand.size()) == 1) return shape.back() == 1;
    }
    each = std::ranges::max(each->inputs, {}, &Expr::size);
  }
  return node.rank() > 3;
}

// The activations that statements apply between products. One that multiplies another value is a gate, for which
// saturation is normal.
void add_written_units(StepGraph& step, const RunSpec& spec, std::vector<UnitVitals>& found) {
  constexpr size_t kMostWatched = 32;
  const Anatomy anatomy(step, spec.step);
  std::set<size_t> gates;
  for (const Expr node : anatomy.nodes)
    if (node->op->map() == Map::multiply && anatomy.is_activity(node->inputs[0]) &&
        anatomy.is_activity(node->inputs[1]))
      gates.insert({without_views(node->inputs[0])->id, without_views(node->inputs[1])->id});
  size_t tried = 0;
  for (const Expr node : anatomy.nodes) {
    const std::optional<Map> map = node->op->map();
    if (!map || facts_of(*map).name != node->origin->op || flat_part(node->origin->op, "").empty() ||
        !anatomy.is_activity(node) || !anatomy.precedes_product(node) || (map != Map::relu && gates.contains(node->id)))
      continue;
    if (++tried > kMostWatched) break;
    if (!key_of_node(spec.config, node).value_or("").starts_with("step.")) continue;
    const std::string text = text_of_node(spec.config, node).value_or("");
    found.push_back({.output = text,
                     .activation = node->origin->op,
                     .watch = flat_part(node->origin->op, with_units_last(text, has_channels_first(node))),
                     .origin = *node->origin});
  }
}

// For each leaf that the forward pass multiplies by, as it is or rearranged: how many terms make one element of the
// product. By node number.
std::map<size_t, double> factors_of_products(StepGraph& step) {
  std::map<size_t, double> factors;
  for (size_t id = 0; id < step.graph.size(); ++id) {
    const Expr node = step.graph[id];
    if (node->origin->pass != Pass::forward || node->op->family() != Op::Family::matrix_product) continue;
    for (Expr factor : node->inputs) {
      while (factor->op->is_view() || (factor->inputs.size() == 1 && !factor->op->map())) factor = factor->inputs[0];
      factors.try_emplace(factor->id, std::max(1.0, node->op->multiply_adds() / static_cast<double>(node.size())));
    }
  }
  return factors;
}

std::optional<size_t> optimizer_of(const std::string& weight, const StepSpec& spec, const Outline& outline) {
  for (const Optimize* update : spec.all<Optimize>()) {
    const std::string key = update->name.empty() ? "optimizer" : "optimizers." + update->name;
    const auto found = std::ranges::find(outline.optimizers, key, &OptimizerOutline::key);
    const auto fits = [&](const std::string& pattern) { return matches_pattern(pattern, weight); };
    if (found != outline.optimizers.end() && std::ranges::any_of(update->weights, fits))
      return found - outline.optimizers.begin();
  }
  return std::nullopt;
}

}  // namespace

std::vector<UnitVitals> units_of(StepGraph& step, const RunSpec& spec, const Outline& outline) {
  std::vector<UnitVitals> found;
  for (size_t i = 0; i < outline.layers.size(); ++i) {
    const LayerOutline& layer = outline.layers[i];
    const std::string flat = flat_part(layer.activation, with_units_last(layer.output, layer.channels_first));
    if (step.names.knows(layer.output) && !flat.empty()) found.push_back({i, layer.output, layer.activation, flat});
    const std::string shares = layer.output + ".scores";
    if (layer.type.ends_with("attention") && step.names.knows(shares) && step.names.find(shares).shape().back() > 2)
      found.push_back({i, shares, "softmax", fmt::format("max({}, axis=-1) > 0.99", shares)});
  }
  if (outline.scripted) add_written_units(step, spec, found);
  return found;
}

std::vector<WeightVitals> weights_of(StepGraph& step, const RunSpec& spec, const Outline& outline) {
  std::map<std::string, size_t> layer_by_name;
  for (size_t i = 0; i < outline.layers.size(); ++i) layer_by_name[outline.layers[i].weights] = i;
  const std::map<size_t, double> factors = factors_of_products(step);
  std::vector<WeightVitals> found;
  for (const Variables::Variable& variable : step.variables.all()) {
    const Name* name = step.names.facts(variable.name);
    if (name == nullptr || name->role != Name::Role::weight) continue;
    // The weight of a part, such as attention.query, counts for the whole layer.
    std::string owner = name->layer;
    while (!layer_by_name.contains(owner) && owner.find('.') != std::string::npos) owner.erase(owner.rfind('.'));
    const bool is_parameter = std::ranges::count(spec.step.parameters, variable.name, &NamedShape::name) > 0;
    if (!is_parameter && !layer_by_name.contains(owner)) continue;
    WeightVitals& weights = found.emplace_back(WeightVitals{.owner = is_parameter ? name->layer : owner,
                                                            .name = variable.name,
                                                            .shape = variable.shape,
                                                            .initial = spread_of_values(variable.tensor->floats()),
                                                            .trained = step.names.knows(variable.name + ".update")});
    if (!is_parameter) weights.layer = layer_by_name[owner];
    weights.trainer = outline.scripted ? optimizer_of(variable.name, spec.step, outline)
                      : weights.layer  ? outline.layers[*weights.layer].trainer
                                       : std::nullopt;
    const auto factor = factors.find(without_views(step.names.find(variable.name))->id);
    if (variable.shape.size() > 1 && factor != factors.end()) weights.fan_in = factor->second;
  }
  std::ranges::stable_sort(found, {}, &WeightVitals::layer);
  return found;
}

std::vector<MemoryVitals> memories_of(StepGraph& step, const Outline& outline) {
  constexpr int64_t kShortest = 8;
  std::vector<MemoryVitals> found;
  for (size_t i = 0; i < outline.layers.size(); ++i) {
    const LayerOutline& layer = outline.layers[i];
    const std::string states = layer.output + (layer.bidirectional ? ".forward.h" : ".h");
    if (!layer.recurrent || !layer.trainer || !step.names.knows(states) ||
        !step.names.knows(layer.weights + (layer.bidirectional ? ".forward" : "") + ".kernel.update"))
      continue;
    const Shape& shape = step.names.find(states).shape();
    if (shape.size() == 3 && shape[1] >= kShortest)
      found.push_back({i, fmt::format("sqrt(sum(square({}.grad), axis=[0, 2]))", states), shape[1]});
  }
  return found;
}

std::vector<Origin> products_in_a_row(StepGraph& step, const StepSpec& spec) {
  const Anatomy anatomy(step, spec);
  const auto projects = [&](Expr node) {
    return node->op->family() == Op::Family::matrix_product && anatomy.is_fed(node->inputs[0]) &&
           !anatomy.is_fed(node->inputs[1]);
  };
  const auto only_shifts = [&](Expr node) {
    return node->op->is_view() || rearranges(node) || (node->op->map() == Map::add && !anatomy.is_fed(node->inputs[1]));
  };
  std::vector<Origin> found;
  for (const Expr node : anatomy.nodes) {
    if (!projects(node) || (node->origin->op != "@" && node->origin->op != "conv")) continue;
    Expr source = node->inputs[0];
    while (only_shifts(source)) source = source->inputs[0];
    if (projects(source)) found.push_back(*node->origin);
  }
  return found;
}

bool looks_up(StepGraph& step, const std::string& input) {
  const Expr ids = step.names.find(input);
  if (!ids) return false;
  // What is computed from the input, short of a product.
  std::set<size_t> derived{ids->id};
  for (size_t id = ids->id + 1; id < step.graph.size(); ++id) {
    const Expr node = step.graph[id];
    const auto is_derived = [&](Expr operand) { return derived.contains(operand->id); };
    if (node->origin->pass != Pass::forward || node->op->family() == Op::Family::matrix_product ||
        std::ranges::none_of(node->inputs, is_derived))
      continue;
    if (node->op->family() == Op::Family::lookup && !is_derived(node->inputs[0])) return true;
    derived.insert(id);
  }
  return false;
}

}  // namespace tapdbg
