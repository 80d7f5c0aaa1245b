#include "tapdbg/nn/metric_formulas.h"

#include <limits>

#include "tapdbg/graph/arrays.h"

namespace tapdbg {
namespace {

// The mean of what `compare` gives.
MetricFormula averaged(const std::function<Expr(Expr y_true, Expr y_pred)>& compare) {
  return {[compare](const MetricInputs& inputs) {
    const Expr y_pred = inputs.y_pred();
    return compare(inputs.y_true(), y_pred);
  }};
}

Expr binary_hits(Expr y_true, Expr y_pred, double threshold) {
  match_ranks(y_true, y_pred);
  return equal(y_true, y_pred > threshold);
}

Expr sparse_hits(Expr y_true, Expr y_pred) {
  const Expr predicted = argmax(y_pred, -1);
  return equal(ids_for(y_true, y_pred, -1), predicted);
}
Expr categorical_hits(Expr y_true, Expr y_pred) { return sparse_hits(argmax(y_true, -1), y_pred); }

// Keras chooses by the shapes.
Expr hits(Expr y_true, Expr y_pred) {
  if (y_pred.rank() < 2 || y_pred.shape().back() == 1) return binary_hits(y_true, y_pred, 0.5);
  return y_true.shape() == y_pred.shape() ? categorical_hits(y_true, y_pred) : sparse_hits(y_true, y_pred);
}

template <Expr (*kHits)(Expr, Expr)>
MetricFormula read_accuracy(Options&) {
  return averaged(kHits);
}

MetricFormula read_binary_accuracy(Options& options) {
  return averaged([threshold = options.number("threshold", 0.5)](Expr y_true, Expr y_pred) {
    return binary_hits(y_true, y_pred, threshold);
  });
}

// As in TensorFlow, every class that ties for the last place is in.
Expr top_k_hits(Expr ids, Expr y_pred, int64_t k) {
  const Expr own = take_along_axis(y_pred, expand_dims(ids, -1), -1);
  const Expr is_in = sum(to_float(y_pred > own), {-1}, true) < static_cast<double>(k);
  return reshape(where(is_finite(own), is_in, 0), ids.shape());
}

MetricFormula read_top_k_accuracy(Options& options) {
  return {[k = options.integer("k", 5, 1)](const MetricInputs& inputs) {
    const auto [y_true, y_pred] = inputs.matched();
    return top_k_hits(argmax(y_true, -1), y_pred, k);
  }};
}

MetricFormula read_sparse_top_k_accuracy(Options& options) {
  const int64_t k = options.integer("k", 5, 1);
  return averaged([k, sorted = options.flag("from_sorted_ids", false)](Expr y_true, Expr y_pred) {
    const Expr ids = ids_for(y_true, y_pred, -1);
    if (!sorted) return top_k_hits(ids, y_pred, k);
    const Expr first = slice(y_pred, -1, 0, std::min(k, y_pred.shape().back()));
    return sum(to_float(equal(expand_dims(ids, -1), first)), {-1}) > 0;
  });
}

MetricFormula read_cosine_proximity(Options& options) {
  const Setting loss = Setting::parse(
      fmt::format(R"({{"type": "cosine_similarity", "axis": {}}})", options.integer("axis", -1, -kMaxRank, kMaxRank)),
      options.key());
  return averaged([terms = losses().read(loss).terms](Expr y_true, Expr y_pred) { return -terms(y_true, y_pred); });
}

// Of a sample's labels and its predictions, along one axis.
struct Covariation {
  Covariation(Expr y_true, Expr y_pred, int64_t axis) {
    match_ranks(y_true, y_pred);
    const Expr true_mean = mean(y_true, {axis}, true);
    const Expr predicted_mean = mean(y_pred, {axis}, true);
    const Expr true_deviation = y_true - true_mean;
    covariance = mean(true_deviation * (y_pred - predicted_mean), {axis});
    true_variance = variance(y_true, {axis});
    predicted_variance = variance(y_pred, {axis});
    bias = reshape(true_mean - predicted_mean, covariance.shape());
  }

  Expr covariance, true_variance, predicted_variance, bias;
};

MetricFormula read_pearson_correlation(Options& options) {
  return averaged([axis = options.integer("axis", -1, -kMaxRank, kMaxRank)](Expr y_true, Expr y_pred) {
    const Covariation both(y_true, y_pred, axis);
    const Expr scaled = both.covariance / sqrt(both.true_variance);
    return scaled / sqrt(both.predicted_variance);
  });
}

MetricFormula read_concordance_correlation(Options& options) {
  return averaged([axis = options.integer("axis", -1, -kMaxRank, kMaxRank)](Expr y_true, Expr y_pred) {
    const Covariation both(y_true, y_pred, axis);
    const Expr spread = both.true_variance + both.predicted_variance;
    return 2 * (both.covariance / (spread + square(both.bias) + 1e-7));
  });
}

MetricFormula read_root_mean_squared_error(Options&) {
  const auto tally = [](const MetricInputs& inputs) {
    Expr y_pred = inputs.y_pred();
    Expr y_true = inputs.y_true();
    match_ranks(y_true, y_pred);
    const Expr errors = square(y_pred - y_true);
    const Tally squares = mean_tally(errors, inputs.weights_for(errors));
    return Tally{squares.totals, [mean_square = squares.result](const std::vector<Expr>& totals, const Scope& scope) {
                   return sqrt(mean_square(totals, scope));
                 }};
  };
  return {.tally = tally, .higher_is_better = false};
}

// The squared errors of each column, the moments of its labels, and the number of labels. Sums of the labels' squares
// would cancel where their mean is large.
std::vector<Total> r2_totals(const MetricInputs& inputs) {
  const auto [y_true, y_pred] = inputs.matched();
  if (y_true.rank() != 2)
    throw InputError("y_pred has the shape {}, expected [batch, columns]", to_string(y_pred.shape()));
  const Expr weights = inputs.weights_for(y_true);
  const Expr errors = sum(square(y_true - y_pred) * weights, {0});
  const Expr weight = sum(weights, {0}, true);
  const Expr first = slice(y_true, 0, 0, 1);
  const Expr shifted = y_true - first;
  const Expr offset = ratio_or_zero(sum(shifted * weights, {0}, true), weight);
  const Expr deviations = sum(square(shifted - offset) * weights, {0}, true);
  const Expr moments = concatenate({weight, first + offset, deviations}, 0);
  return {{errors}, {moments, Total::Kind::moments}, {constant(inputs.graph(), static_cast<double>(y_true.size()))}};
}

MetricFormula read_r2_score(Options& options) {
  const std::string aggregation =
      options.optional_choice("class_aggregation", {"uniform_average", "variance_weighted_average", "none"})
          .value_or(options.is_null("class_aggregation") ? "none" : "uniform_average");
  const auto regressors = static_cast<double>(options.integer("num_regressors", 0, 0));
  const auto result = [=](const std::vector<Expr>& totals, const Scope&) {
    const Expr deviations = entry_at(totals[1], 0, 2);
    Expr score = 1 - totals[0] / deviations;
    score = where(equal(abs(score), std::numeric_limits<double>::infinity()), 0, score);
    if (aggregation == "uniform_average") score = mean(score);
    if (aggregation == "variance_weighted_average") {
      const Expr weighted = sum(score * deviations);
      score = weighted / sum(deviations);
    }
    if (regressors == 0) return score;
    const Expr freedom = totals[2] - 1;
    const Expr unexplained = (1 - score) * freedom;
    const Expr adjusted = 1 - unexplained / (freedom - regressors);
    return where(freedom > regressors, adjusted, score);
  };
  return {.tally = [result](const MetricInputs& inputs) { return Tally{r2_totals(inputs), result}; }};
}

template <Rate kRate>
MetricFormula read_one_rate(Options& options) {
  return read_rate(options, kRate);
}
MetricFormula read_precision_at_recall(Options& options) {
  return read_best_rate(options, Rate::precision, Rate::recall, "recall");
}
MetricFormula read_recall_at_precision(Options& options) {
  return read_best_rate(options, Rate::recall, Rate::precision, "precision");
}
MetricFormula read_sensitivity_at_specificity(Options& options) {
  return read_best_rate(options, Rate::recall, Rate::specificity, "specificity");
}
MetricFormula read_specificity_at_sensitivity(Options& options) {
  return read_best_rate(options, Rate::specificity, Rate::recall, "sensitivity");
}

// Adds the option that every metric has.
template <MetricFormula (*kRead)(Options&)>
MetricFormula any_metric(Options& options) {
  options.text("name", "");
  return kRead(options);
}

}  // namespace

const Catalog<MetricFormula>& metric_formulas() {
  static const Catalog<MetricFormula> catalog(
      "metric", {
                    {{"accuracy", "acc"}, any_metric<read_accuracy<hits>>},
                    {{"categorical_accuracy"}, any_metric<read_accuracy<categorical_hits>>},
                    {{"sparse_categorical_accuracy"}, any_metric<read_accuracy<sparse_hits>>},
                    {{"binary_accuracy"}, any_metric<read_binary_accuracy>},
                    {{"top_k_categorical_accuracy"}, any_metric<read_top_k_accuracy>},
                    {{"sparse_top_k_categorical_accuracy"}, any_metric<read_sparse_top_k_accuracy>},
                    {{"cosine_proximity"}, any_metric<read_cosine_proximity>},
                    {{"pearson_correlation"}, any_metric<read_pearson_correlation>},
                    {{"concordance_correlation"}, any_metric<read_concordance_correlation>},
                    {{"root_mean_squared_error", "rmse"}, any_metric<read_root_mean_squared_error>},
                    {{"r2_score"}, any_metric<read_r2_score>},
                    {{"auc"}, any_metric<read_auc>},
                    {{"precision"}, any_metric<read_one_rate<Rate::precision>>},
                    {{"recall"}, any_metric<read_one_rate<Rate::recall>>},
                    {{"true_positives"}, any_metric<read_one_rate<Rate::true_positives>>},
                    {{"false_positives"}, any_metric<read_one_rate<Rate::false_positives>>},
                    {{"true_negatives"}, any_metric<read_one_rate<Rate::true_negatives>>},
                    {{"false_negatives"}, any_metric<read_one_rate<Rate::false_negatives>>},
                    {{"precision_at_recall"}, any_metric<read_precision_at_recall>},
                    {{"recall_at_precision"}, any_metric<read_recall_at_precision>},
                    {{"sensitivity_at_specificity"}, any_metric<read_sensitivity_at_specificity>},
                    {{"specificity_at_sensitivity"}, any_metric<read_specificity_at_sensitivity>},
                    {{"f1_score"}, any_metric<read_f1_score>},
                    {{"fbeta_score"}, any_metric<read_fbeta_score>},
                    {{"iou", "io_u"}, any_metric<read_iou>},
                    {{"mean_io_u", "mean_iou"}, any_metric<read_mean_iou>},
                    {{"binary_io_u", "binary_iou"}, any_metric<read_binary_iou>},
                    {{"one_hot_io_u", "one_hot_iou"}, any_metric<read_one_hot_iou>},
                    {{"one_hot_mean_io_u", "one_hot_mean_iou"}, any_metric<read_one_hot_mean_iou>},
                });
  return catalog;
}

}  // namespace tapdbg
