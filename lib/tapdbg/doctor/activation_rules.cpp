// An activation too many, or one too few, on the way to the loss.
#include <algorithm>

#include "tapdbg/doctor/examination.h"
#include "tapdbg/doctor/rewrite.h"
#include "tapdbg/doctor/rule.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/views.h"

namespace tapdbg {
namespace {

// The rules of output_rules.cpp know a plain model's head and built-in loss from their options.
bool is_plain(const Examination& exam) {
  return exam.trial.outline.output_layer() != nullptr && !exam.trial.outline.loss.empty();
}

std::string activation_name(const Examination& exam, Expr node) {
  const LayerOutline* layer = exam.layer_of(node);
  return layer != nullptr ? layer->activation : node->origin->op;
}

// Back from an exponential, through what a softmax or a crossentropy does to logits before it takes one.
Expr logits_of(Expr exponential, const Anatomy& anatomy) {
  for (Expr node = exponential->inputs[0];;) {
    if (is_probability(node)) return node;
    const bool less_maximum = is_any_of(node, {Map::subtract}) && anatomy.is_activity(node->inputs[1]) &&
                              !anatomy.gets_gradient(without_views(node->inputs[1]));
    const bool by_temperature = is_any_of(node, {Map::divide}) && !anatomy.is_fed(node->inputs[1]);
    if (is_any_of(node, {Map::select}) && node->origin->code == exponential->origin->code) {
      node = node->inputs[1];
    } else if (rearranges(node) || is_any_of(node, {Map::negate, Map::abs}) || less_maximum || by_temperature) {
      node = node->inputs[0];
    } else {
      return node;
    }
  }
}

// The second is either an activation that the user wrote, or one within the loss.
template <bool kWithinLoss>
Hypotheses activated_twice(const Examination& exam) {
  const Anatomy& anatomy = exam.anatomy;
  for (const Expr node : is_plain(exam) ? std::vector<Expr>() : anatomy.nodes) {
    if (!is_any_of(node, {Map::exp, Map::softplus, Map::sigmoid, Map::tanh}) || !anatomy.is_activity(node)) continue;
    const Expr first = without_views(logits_of(node, anatomy));
    if (!is_probability(first) && !is_any_of(first, {Map::relu, Map::tanh})) continue;
    const std::string one = activation_name(exam, first);
    const std::string other = activation_name(exam, node);
    const bool squashes = other == "softmax" || other == "sigmoid" || other == "tanh";
    if (kWithinLoss != (!squashes && is_probability(first)) || (one != other && !anatomy.in_tail(first))) continue;
    Hypothesis found = exam.fault_at(
        first,
        kWithinLoss ? fmt::format("the loss takes logits, but {} has made them probabilities from 0 to 1", one)
                    : fmt::format("the values go through 2 activations, {} and then {}", one, other),
        fmt::format("leave out the {}{}", one, kWithinLoss ? ", since the loss applies its own" : ""));
    if (!is_probability(first) && one != other) found.weight = kStrongCause;
    found.remedies = {exam.with_other_activation(first, "linear", "$0")};
    return {found};
  }
  return {};
}

// A crossentropy clips what it takes for probabilities, and so gives no sign of getting anything else.
Hypotheses clipped_logits(const Examination& exam) {
  const Anatomy& anatomy = exam.anatomy;
  for (const Expr logarithm : is_plain(exam) ? std::vector<Expr>() : anatomy.nodes) {
    if (!is_any_of(logarithm, {Map::log, Map::log1p}) || !anatomy.in_tail(logarithm)) continue;
    bool capped = false;
    Expr node = logarithm->inputs[0];
    while (anatomy.in_tail(node) && !is_probability(node) &&
           (!node->op->map() || is_any_of(node, {Map::minimum, Map::maximum, Map::add, Map::subtract, Map::negate,
                                                 Map::divide, Map::multiply, Map::select}))) {
      capped = capped || is_any_of(node, {Map::minimum});
      if (!capped && is_any_of(node, {Map::subtract}) && anatomy.is_fed(node->inputs[0])) break;  // An error.
      node = *std::ranges::find_if(node->inputs, [&](Expr input) { return anatomy.is_activity(input); });
    }
    const auto is_scored = [&](const LossComparison& each) {
      return each.scores && !each.subtracts() && depends_on(each.scores, {&node, 1});
    };
    if (!capped || !anatomy.is_head(node) || std::ranges::none_of(anatomy.comparisons, is_scored)) continue;
    const Spread range = spread_of_values(evaluate(node).floats());
    if (range.min >= 0 && range.max <= 1) continue;
    const std::string activation = node.rank() > 1 && node.shape().back() > 1 ? "softmax" : "sigmoid";
    Hypothesis found =
        exam.fault_at(logarithm,
                      fmt::format("the loss takes probabilities from 0 to 1, but {} runs from {:.3g} to {:.3g}",
                                  exam.name_of(node), range.min, range.max),
                      fmt::format("give the loss from_logits=True, or end the model with a {}", activation));
    found.watch = exam.name_of(node);
    found.remedies = {exam.with_other_activation(node, activation, activation + "($$)"),
                      exam.with_other_activation(node, "sigmoid", "sigmoid($$)")};
    return {found};
  }
  return {};
}

// A softmax takes the largest value from all before the exponential, so that of a lone value is always 1.
Hypotheses softmax_of_one(const Examination& exam) {
  for (const Expr node : is_plain(exam) ? std::vector<Expr>() : exam.anatomy.nodes) {
    if (!is_any_of(node, {Map::exp}) || !exam.anatomy.is_activity(node) || node.size() == 1 ||
        std::ranges::count(node.shape(), 1) == 0)
      continue;
    const std::string name = activation_name(exam, node);
    if (!name.ends_with("softmax") || spread_of_values(evaluate(node).floats()).min != 1) continue;
    const bool is_output = exam.anatomy.in_tail(node);
    Hypothesis found = exam.fault_at(
        node,
        fmt::format("{} runs over an axis of length 1 in {}, so its result is constant", name, to_string(node.shape())),
        is_output ? kSingleOutputAdvice : "take it over the axis of the positions, as with dim=1 or axis=1");
    const std::string sigmoid = name == "softmax" ? "sigmoid" : "log_sigmoid";
    found.remedies = {is_output ? exam.with_other_activation(node, sigmoid, sigmoid + "($0)")
                                : rewrite_node(exam.config(), node, "$o($0, axis=1)")};
    if (!is_output) found.weight = kStrongCause;  // Attention may have a single key on purpose.
    return {found};
  }
  return {};
}

Hypotheses bounded_output(const Examination& exam) {
  const LossComparison* graded = exam.anatomy.graded();
  if (is_plain(exam) || graded == nullptr || !graded->subtracts() || graded->target.dtype() != DType::float32)
    return {};
  const Expr output = without_views(graded->prediction);
  const Tensor targets = evaluate(graded->target);
  const std::string name = activation_name(exam, output);
  const std::span<const float> values = targets.view().floats();
  const std::optional<std::string> evidence = targets_beyond(name, values, spread_of_values(values));
  if (!evidence) return {};
  Hypothesis found =
      exam.fault_at(output, *evidence, fmt::format("leave out the {}, or scale the targets to its range", name));
  found.weight = kStrongCause;  // A denoiser's targets may be noisy themselves.
  found.remedies = {exam.with_other_activation(output, "linear", "$0")};
  return {found};
}

}  // namespace

std::vector<StepRule> activation_rules() {
  return {{"softmax-on-one-unit", softmax_of_one},
          {"output-range", bounded_output},
          {"stacked-activations", activated_twice<false>},
          {"probabilities-as-logits", activated_twice<true>},
          {"logits-as-probabilities", clipped_logits}};
}

}  // namespace tapdbg
