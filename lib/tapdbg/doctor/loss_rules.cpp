// Whether the loss gets predictions of the form that it expects, and is least where they are right.
#include <algorithm>
#include <cmath>
#include <iterator>

#include "tapdbg/doctor/examination.h"
#include "tapdbg/doctor/experiment.h"
#include "tapdbg/doctor/rewrite.h"
#include "tapdbg/doctor/script_weights.h"
#include "tapdbg/doctor/source_line.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/views.h"

namespace tapdbg {
namespace {

constexpr double kLossRounding = 1e-4;  // Relative.

// One value of the step as a function of another.
class Response {
 public:
  Response(const Examination& exam, Expr result, Expr cause) : experiment_(exam.trainer.pool(), {result}, {cause}) {}

  double at(const std::function<double(int64_t element)>& value) {
    const std::span<float> cause = experiment_.replaced(0).floats();
    for (int64_t i = 0; i < std::ssize(cause); ++i) cause[i] = static_cast<float>(value(i));
    return experiment_.run()[0].at(0);
  }

 private:
  Experiment experiment_;
};

// The targets as a 0 or a 1 for each score. Empty unless they are classes or flags, and of both kinds.
std::vector<float> flags_of(const LossComparison& comparison) {
  const Tensor target = evaluate(comparison.target);
  const Shape& shape = comparison.prediction.shape();
  std::vector<float> flags(comparison.prediction.size());
  const int64_t width = std::ssize(flags) / target.size();
  if (comparison.by_ids ? width != shape.back() || (shape.size() > 2 && shape[1] == width)
                        : std::ssize(flags) != target.size())
    return {};
  for (int64_t i = 0; i < target.size(); ++i) {
    const double value = target.view().at(i);
    if (!comparison.by_ids && value != 0 && std::abs(value) != 1) return {};
    if (!comparison.by_ids) flags[i] = value > 0 ? 1 : 0;
    if (comparison.by_ids && value >= 0 && value < static_cast<double>(width))
      flags[i * width + static_cast<int64_t>(value)] = 1;
  }
  return std::ranges::min(flags) < std::ranges::max(flags) ? flags : std::vector<float>();
}

// Whether the targets share out 1 among the classes, as smoothed labels do.
bool has_shares(const LossComparison& comparison) {
  const Tensor target = evaluate(comparison.target);
  if (target.shape() != comparison.prediction.shape() || comparison.target.dtype() != DType::float32) return false;
  const Spread spread = spread_of_values(target.view().floats());
  return spread.min >= 0 && std::abs(spread.mean * static_cast<double>(target.shape().back()) - 1) < kLossRounding;
}

// The comparisons that the user wrote out, and that nothing else has a part in.
std::vector<LossComparison> written_comparisons(const Examination& exam) {
  std::vector<LossComparison> all = exam.anatomy.comparisons;
  std::erase_if(all, [](const LossComparison& each) {
    return !each.complete || each.meeting->origin->excerpt.empty() || each.prediction.dtype() != DType::float32;
  });
  return all;
}

// Those, and where a divergence sets a model's softmax against a teacher's, whose logarithm it takes too.
std::vector<LossComparison> comparisons_and_divergences(const Examination& exam) {
  const Anatomy& anatomy = exam.anatomy;
  const auto is_softmax = [&](Expr node) { return anatomy.is_activity(node) && without_views(node)->logits; };
  const auto has_logarithm = [&](Expr shares) {
    return std::ranges::any_of(anatomy.nodes,
                               [&](Expr node) { return is_any_of(node, {Map::log}) && node->inputs[0] == shares; });
  };
  std::vector<LossComparison> all = written_comparisons(exam);
  for (const Expr node : anatomy.nodes) {
    if (!is_any_of(node, {Map::multiply}) || !anatomy.in_tail(node) || !std::ranges::all_of(node->inputs, is_softmax))
      continue;
    const auto loss = std::ranges::find_if(anatomy.losses, [&](Expr each) { return depends_on(each, {&node, 1}); });
    if (has_logarithm(node->inputs[0]) && !has_logarithm(node->inputs[1]))
      all.push_back(
          {.loss = *loss, .meeting = node, .total = *loss, .prediction = node->inputs[1], .target = node->inputs[0]});
  }
  return all;
}

// A loss that is in proportion to the score of the right class, as nll_loss is, means that score to be a logarithm.
Hypotheses missing_logarithm(const Examination& exam) {
  constexpr double kLargestLogarithm = 1e-3;  // Of a probability, with an epsilon added.
  for (const LossComparison& comparison : comparisons_and_divergences(exam)) {
    const Expr prediction = comparison.prediction;
    if (prediction.rank() < 2 || prediction.shape().back() < 2) continue;
    const bool has_flags = !flags_of(comparison).empty();
    if (!has_flags && !has_shares(comparison)) continue;
    const Spread range = spread_of_values(evaluate(prediction).floats());
    if (range.max < kLargestLogarithm) continue;
    Response total(exam, comparison.total, prediction);
    const double entropy = has_flags ? 0 : total.at([](int64_t) { return 0; });  // What a divergence adds.
    const auto at = [&](double value) { return total.at([=](int64_t) { return value; }) - entropy; };
    const double slope = at(1);
    if (!(std::abs(at(0)) + std::abs(at(3) - 3 * slope) + std::abs(at(-1) + slope) < kLossRounding * std::abs(slope)))
      continue;
    const Expr made = without_views(prediction);
    const bool squashed = is_probability(made);
    Hypothesis found = exam.fault_at(
        squashed ? made : comparison.meeting,
        fmt::format(
            "the loss takes logarithms of probabilities, which are at most 0, but gets {} from {:.3g} to {:.3g}",
            squashed ? "probabilities" : "scores", range.min, range.max),
        squashed ? "use log_softmax" : "use a crossentropy that takes logits, or end the model with log_softmax");
    found.watch = exam.name_of(made);
    found.remedies = {
        exam.with_other_activation(made, "log_softmax", squashed ? "log_softmax($0)" : "log_softmax($$)")};
    return {found};
  }
  return {};
}

// The loss with predictions that are right, too low, too high, and off to both sides.
struct LossShape {
  double right;
  double low;
  double high;
  double scattered;

  double rounding() const { return kLossRounding * std::max({std::abs(right), std::abs(low), std::abs(high)}); }
  bool is_valley() const { return !(std::min(low, high) < right - rounding() || scattered <= right + rounding()); }
  LossShape negated() const { return {-right, -low, -high, -scattered}; }
  bool is_peak() const { return std::max(low, high) <= right + rounding() && scattered < right - rounding(); }
};

LossShape shape_for_flags(const Examination& exam, const LossComparison& comparison, const std::vector<float>& flags) {
  Response loss(exam, comparison.loss, comparison.scores);
  const auto at = [&](double if_set, double if_not) {
    return loss.at([&](int64_t i) { return flags[i] > 0 ? if_set : if_not; });
  };
  LossShape shape{at(0.9, 0.1), at(0.1, 0.1), at(0.9, 0.9), at(0.1, 0.9)};
  // A loss that asks nothing of the zeros is least when all is 1.
  if (!comparison.by_ids && shape.high == shape.right && shape.low > shape.right) shape.scattered = shape.right;
  return shape;
}

// A prediction may stand for the target itself, for its logarithm, or for its logit.
std::vector<LossShape> shapes_for_amounts(const Examination& exam, const LossComparison& comparison) {
  static constexpr float kMargin = 1e-4F;  // Keeps the logarithm of 0 finite.
  const Tensor target = evaluate(comparison.target);
  std::vector<float> values(target.size());
  for (int64_t i = 0; i < target.size(); ++i) values[i] = static_cast<float>(target.view().at(i));
  const Spread range = spread_of_values(values);
  std::vector<std::vector<float>> forms{values};
  const auto add_form = [&](float (*link)(float)) {
    std::ranges::transform(values, forms.emplace_back(values).begin(), link);
  };
  if (!comparison.subtracts() || comparison.prediction != comparison.scores) {
    if (range.min >= 0) add_form([](float y) { return std::log(y + kMargin); });
    if (range.min >= 0 && range.max <= 1) add_form([](float y) { return std::log((y + kMargin) / (1 - y + kMargin)); });
  }
  std::vector<LossShape> shapes;
  for (const Expr cause : {comparison.prediction, comparison.scores}) {
    Response loss(exam, comparison.loss, cause);
    for (const std::vector<float>& form : forms) {
      const double miss = deviation(spread_of_values(form)) / 2;
      if (!(miss > 0)) return {};
      const auto at = [&](double even, double odd) {
        const int64_t paired = std::ssize(form) / 2 * 2;  // So that errors to both sides cancel.
        return loss.at([&](int64_t i) {
          return form[i] + miss * (i >= paired ? (even + odd) / 2 : i % 2 == 0 ? even : odd);
        });
      };
      shapes.push_back({at(0, 0), at(-1, -1), at(1, 1), at(1, -1)});
    }
  }
  return shapes;
}

// The last line that has a say in the loss's sign: that which reduces the terms, unless a later one negates them.
Expr deciding_node(const Examination& exam, const LossComparison& comparison) {
  Expr found = comparison.meeting;
  for (const Expr node : exam.anatomy.nodes) {
    if (node->id <= found->id || node->origin->excerpt.empty() || !exam.anatomy.in_tail(node)) continue;
    const bool negates = is_any_of(node, {Map::negate}) ||
                         (is_any_of(node, {Map::subtract}) && depends_on(node->inputs[1], {&found, 1}));
    if ((node->id <= comparison.total->id || negates) && depends_on(node, {&found, 1})) found = node;
  }
  return found;
}

// The usual loss for such targets, in the place of a node.
Remedy usual_loss(const Examination& exam, const LossComparison& comparison, Expr node, bool for_flags) {
  const auto text_of = [&](Expr value) -> std::optional<std::string> {
    for (;; value = value->inputs[0]) {
      if (exam.step.names.find(value->origin->name) == value) return value->origin->name;
      if (std::optional<std::string> text = text_of_node(exam.config(), value)) return text;
      if (!value->op->is_view()) return std::nullopt;
    }
  };
  const std::optional<std::string> target = text_of(comparison.target);
  const std::optional<std::string> output = text_of(for_flags ? comparison.scores : comparison.prediction);
  if (!target || !output) return {};
  const std::string both = fmt::format("reshape({}, [-1]), reshape({}, [-1])", *target, *output);
  return rewrite_node(exam.config(), node,
                      for_flags ? fmt::format("binary_crossentropy({}, from_logits=True)", both)
                                : fmt::format("mean_squared_error({})", both));
}

Hypothesis wrong_minimum(const Examination& exam, const LossComparison& comparison, const LossShape& shape,
                         bool for_flags) {
  const bool rewards_errors = shape.is_peak();
  const double least = std::min({shape.low, shape.high, shape.scattered});
  const Expr node = deciding_node(exam, comparison);
  Hypothesis found = exam.fault_at(
      node,
      fmt::format("the loss is {:.3g} when the predictions are right, and {:.3g} when they are {}", shape.right, least,
                  least == shape.high  ? "all too high"
                  : least == shape.low ? "all too low"
                                       : "wrong"),
      rewards_errors ? "change the sign of the loss: the optimizer makes it smaller"
      : for_flags    ? "count both kinds of target: -(y * log(p) + (1 - y) * log(1 - p))"
                     : "take the square or the absolute value of prediction - target, before any mean");
  found.remedies = {rewards_errors ? rewrite_node(exam.config(), node, is_any_of(node, {Map::negate}) ? "$0" : "-$$")
                                   : usual_loss(exam, comparison, node, for_flags)};
  return found;
}

// The loss is sound, and the update makes it larger. The trial changes the sign of the loss, which comes to the same.
Hypothesis climbed_loss(const Examination& exam, Hypothesis found, Expr update) {
  found.evidence =
      "each update adds the gradient to the weights, and so raises a loss that is least for right predictions";
  found.advice = "subtract the gradient from each weight, and leave out maximize=True";
  found.code = code_at(exam.config(), exam.trial.outline.optimizers[0].key);
  if (!found.code && update->origin->code) found.code = *update->origin->code;
  return found;
}

Hypotheses misplaced_minimum(const Examination& exam) {
  // An adversary's loss is meant to rise.
  if (exam.trial.outline.optimizers.size() > 1 && exam.anatomy.losses.size() > 1) return {};
  for (const LossComparison& comparison : written_comparisons(exam)) {
    if (!comparison.scores) continue;
    const std::vector<float> flags = comparison.subtracts() ? std::vector<float>() : flags_of(comparison);
    if (flags.empty() && comparison.prediction.size() != comparison.target.size()) continue;
    std::vector<LossShape> shapes =
        flags.empty() ? shapes_for_amounts(exam, comparison) : std::vector{shape_for_flags(exam, comparison, flags)};
    const Expr climb = climbing_update(exam);
    if (climb) std::ranges::transform(shapes, shapes.begin(), &LossShape::negated);
    if (shapes.empty() || std::ranges::any_of(shapes, &LossShape::is_valley)) continue;
    const auto peak = std::ranges::find_if(shapes, &LossShape::is_peak);
    const bool rewards_errors = peak != shapes.end();
    const LossShape& shape = rewards_errors ? *peak : shapes[0];
    // What multiplies a prediction may be a reward; and a loss that does not respond shows nothing.
    const bool is_target = !flags.empty() || is_any_of(comparison.meeting, {Map::add, Map::subtract});
    if (!rewards_errors && (!is_target || comparison.by_ids || (shape.low == shape.right && shape.high == shape.right)))
      continue;
    const Hypothesis found = wrong_minimum(exam, comparison, shape, !flags.empty());
    return {climb && rewards_errors ? climbed_loss(exam, found, climb) : found};
  }
  return {};
}

// PyTorch's losses broadcast their operands in operations of their own.
Expr before_broadcast(Expr operand) {
  const Expr made = without_views(operand);
  return is_any_of(made, {Map::copy}) && made->origin->op == "broadcast_to" ? made->inputs[0] : operand;
}

bool is_output(const Anatomy& anatomy, Expr side) {
  return anatomy.is_learned(side) && anatomy.gets_gradient(without_views(side));
}

// Whether it has two operands with as many elements, whose shapes make each meet all of the other's.
bool crosses_samples(const Anatomy& anatomy, Expr node) {
  if (!node->op->map() || node->inputs.size() != 2 || node->origin->excerpt.empty()) return false;
  const Expr a = before_broadcast(node->inputs[0]);
  const Expr b = before_broadcast(node->inputs[1]);
  if (!anatomy.is_activity(node) || a.rank() == b.rank() || a.size() != b.size() || node.size() <= a.size())
    return false;
  // A loss over pairs sets outputs against outputs, and a weight is no sample.
  const Expr memory = without_views(a);
  if (memory == without_views(b) || (is_output(anatomy, a) && is_output(anatomy, b)) || node.dtype() == DType::boolean)
    return false;
  return anatomy.is_fed(anatomy.is_learned(a) ? a : b) && (!anatomy.precedes_product(node) || anatomy.in_tail(node));
}

// Gives both operands the output's shape.
std::vector<OperationEdit> uncrossing_edits(const Anatomy& anatomy, Expr node) {
  const bool second_leads = is_output(anatomy, before_broadcast(node->inputs[1]));
  Shape shape = before_broadcast(node->inputs[second_leads ? 1 : 0]).shape();
  shape[0] = -1;
  const auto reshaped = [&](int operand) { return fmt::format("reshape(${}, {})", operand, to_string(shape)); };
  std::vector<OperationEdit> edits;
  for (const Expr operand : node->inputs)
    if (before_broadcast(operand) != operand) edits.push_back({*without_views(operand)->origin, reshaped(0)});
  if (edits.size() == node->inputs.size()) return edits;
  const bool is_function = std::isalpha(static_cast<unsigned char>(node->origin->op[0])) != 0;
  edits.push_back({*node->origin, is_function    ? fmt::format("$o({}, {})", reshaped(0), reshaped(1))
                                  : second_leads ? reshaped(0) + " $o $1"
                                                 : "$0 $o " + reshaped(1)});
  return edits;
}

Hypotheses crossed_samples(const Examination& exam) {
  Expr first;
  std::vector<OperationEdit> edits;  // Of all terms of that statement, as a crossentropy has two.
  for (const Expr node : exam.anatomy.nodes) {
    if (!crosses_samples(exam.anatomy, node) || (first && node->origin->name != first->origin->name)) continue;
    if (!first) first = node;
    std::ranges::move(uncrossing_edits(exam.anatomy, node), std::back_inserter(edits));
  }
  if (!first) return {};
  const Expr left = before_broadcast(first->inputs[0]);
  const Expr right = before_broadcast(first->inputs[1]);
  Hypothesis found = exam.fault_at(
      first,
      fmt::format("{}: broadcasting {} against {} gives {}, every sample against every other", exam.name_of(first),
                  to_string(left.shape()), to_string(right.shape()), to_string(first.shape())),
      "give both one shape, as with squeeze(-1) on the one or [:, None] on the other");
  found.remedies = {rewrite_operations(exam.config(), edits)};
  return {found};
}

}  // namespace

std::vector<StepRule> loss_rules() {
  return {{"loss-broadcast", crossed_samples},
          {"missing-logarithm", missing_logarithm},
          {"custom-loss", misplaced_minimum}};
}

}  // namespace tapdbg
