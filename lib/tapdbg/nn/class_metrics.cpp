// F scores and intersection over union: for each class, its hits against its predictions and its labels.

#include <algorithm>

#include "tapdbg/graph/arrays.h"
#include "tapdbg/nn/metric_formulas.h"

namespace tapdbg {
namespace {

constexpr double kScoreEpsilon = 1e-7;
constexpr int64_t kMostIouClasses = 1 << 20;

// The weight of each class's hits, predictions and labels.
std::vector<Total> f_score_totals(const MetricInputs& inputs, std::optional<double> threshold) {
  const auto [y_true, y_pred] = inputs.matched();
  if (y_true.rank() != 2)
    throw InputError("y_pred has the shape {}, expected [batch, classes]", to_string(y_pred.shape()));
  if (!threshold && y_pred.shape()[1] == 1)
    inputs.warn(R"(with one unit and no threshold, every row counts as predicted; add "threshold": 0.5)");
  Expr chosen = threshold ? y_pred > *threshold : y_pred >= reduce(Reduction::max, y_pred, {1}, true);
  if (!threshold) chosen = where(abs(y_pred) > 1e-9, chosen, 0);
  const Expr weights = inputs.weights_for(y_true);
  const Expr predicted = to_float(chosen) * weights;
  return {{sum(predicted * y_true, {0})}, {sum(predicted, {0})}, {sum(y_true * weights, {0})}};
}

MetricFormula read_f_score(Options& options, double beta) {
  const std::optional<std::string> average = options.optional_choice("average", {"micro", "macro", "weighted"});
  const std::optional<double> threshold = options.optional_number("threshold", kZeroToOne);
  const auto result = [=](std::vector<Expr> totals, const Scope&) {
    if (average == "micro")
      for (Expr& total : totals) total = sum(total);
    const Expr precision = totals[0] / (totals[1] + kScoreEpsilon);
    const Expr recall = totals[0] / (totals[2] + kScoreEpsilon);
    const Expr product = precision * recall;
    const Expr score = product / (beta * beta * precision + recall + kScoreEpsilon) * (1 + beta * beta);
    if (average == "weighted") return sum(score * (totals[2] / (sum(totals[2]) + kScoreEpsilon)));
    return average ? mean(score) : score;
  };
  return {.tally = [=](const MetricInputs& inputs) { return Tally{f_score_totals(inputs, threshold), result}; }};
}

struct Overlap {
  int64_t classes = 2;
  std::vector<float> targets;  // All, if empty.
  std::optional<double> ignored;
  bool true_ids = true;  // As opposed to a score for each class.
  bool predicted_ids = true;
  int64_t axis = -1;
  std::optional<double> threshold;

  void read_targets(const Setting& setting) {
    for (const Setting& id : setting.one_or_more()) targets.push_back(static_cast<float>(id.integer(0, classes - 1)));
    if (targets.empty()) setting.reject("at least one class id");
  }

  // The weight of each class's hits, predictions and labels.
  std::vector<Total> totals(const MetricInputs& inputs) const {
    Expr predicted = inputs.y_pred();
    if (predicted_ids && !threshold && predicted->logits)
      inputs.warn(R"(y_pred holds probabilities, which count as class 0; use binary_iou, or "sparse_y_pred": false)");
    if (threshold) predicted = to_float(predicted >= *threshold);
    predicted = predicted_ids ? trunc(predicted) : to_float(argmax(predicted, axis));
    const Expr labels = true_ids ? trunc(inputs.y_true()) : to_float(argmax(inputs.y_true(), axis));
    if (labels.size() != predicted.size() || labels.rank() == 0)
      throw InputError(
          "has labels of the shape {} and predicted classes of the shape {}; check sparse_y_true and sparse_y_pred",
          to_string(labels.shape()), to_string(predicted.shape()));
    predicted = reshape(predicted, labels.shape());
    Expr weights = inputs.weights_for(labels);
    for (const Expr ids : {labels, predicted})
      weights = where(equal(clip(ids, 0, static_cast<double>(classes - 1)), ids), weights, 0);
    if (ignored) weights = where(equal(labels, *ignored), 0, weights);
    return {{weighted_counts(labels, where(equal(labels, predicted), weights, 0), classes)},
            {weighted_counts(predicted, weights, classes)},
            {weighted_counts(labels, weights, classes)}};
  }

  // The mean over the targets that occur.
  Expr result(std::vector<Expr> counts) const {
    if (!targets.empty())
      for (Expr& count : counts)
        count = take(count, constant(count.graph(), Tensor({std::ssize(targets)}, targets)), 0);
    const Expr either = counts[1] + counts[2] - counts[0];
    const Expr occurs = either > 1e-9;
    const Expr total = sum(where(occurs, counts[0] / (either + kScoreEpsilon), 0));
    return total / (sum(to_float(occurs)) + kScoreEpsilon);
  }

  MetricFormula formula() const {
    return {.tally = [overlap = *this](const MetricInputs& inputs) {
      return Tally{overlap.totals(inputs),
                   [overlap](const std::vector<Expr>& counts, const Scope&) { return overlap.result(counts); }};
    }};
  }
};

constexpr std::string_view kIdsSchema = R"({"type":["integer","array"],"items":{"type":"integer","minimum":0}})";

MetricFormula read_overlap(Options& options, bool of_some_classes, bool one_hot_labels) {
  Overlap overlap{options.integer("num_classes", std::nullopt, 1, kMostIouClasses)};
  if (of_some_classes) overlap.read_targets(options.required("target_class_ids", kIdsSchema, "[0]"));
  overlap.ignored = options.optional_number("ignore_class");
  overlap.true_ids = !one_hot_labels && options.flag("sparse_y_true", true);
  overlap.predicted_ids = options.flag("sparse_y_pred", !one_hot_labels);
  overlap.axis = options.integer("axis", -1, -kMaxRank, kMaxRank);
  return overlap.formula();
}

}  // namespace

MetricFormula read_f1_score(Options& options) { return read_f_score(options, 1); }
MetricFormula read_fbeta_score(Options& options) {
  return read_f_score(options, options.number("beta", 1, kNonNegative));
}

MetricFormula read_iou(Options& options) { return read_overlap(options, true, false); }
MetricFormula read_mean_iou(Options& options) { return read_overlap(options, false, false); }
MetricFormula read_one_hot_iou(Options& options) { return read_overlap(options, true, true); }
MetricFormula read_one_hot_mean_iou(Options& options) { return read_overlap(options, false, true); }

MetricFormula read_binary_iou(Options& options) {
  Overlap overlap;
  if (const auto ids = options.optional("target_class_ids", kIdsSchema)) overlap.read_targets(*ids);
  overlap.threshold = options.number("threshold", 0.5);
  return overlap.formula();
}

}  // namespace tapdbg
