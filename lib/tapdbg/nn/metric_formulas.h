#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tapdbg/base/text.h"
#include "tapdbg/config/catalog.h"
#include "tapdbg/lang/syntax.h"
#include "tapdbg/nn/metrics.h"

// The built-in metrics, and what they share.
namespace tapdbg {

// What a metric is computed from.
class MetricInputs {
 public:
  MetricInputs(const Metric& metric, ModelOutput output, StepGraph& step);

  Expr y_true() const;
  Expr y_pred() const;
  // y_true and y_pred in one shape. Class ids become one-hot if the output's loss takes ids.
  std::pair<Expr, Expr> matched() const;
  // A weight for each element of `values`: the sample's, or 1.
  Expr weights_for(Expr values) const;
  // The value of `last`. Each name that is assigned before it can be watched as METRIC.NAME.
  Expr evaluate(const std::vector<Expression>& assignments, const Expression& last) const;

  const ModelOutput& output() const { return output_; }
  Graph& graph() const { return step_.graph; }
  // The step's names, in which y_true and y_pred are this output's.
  const Scope& names() const { return names_; }
  bool has_rows(const std::string& name) const;
  void warn(const std::string& message) const;

 private:
  std::string own(const std::string& name) const { return dotted(name, output_.key); }

  const Metric& metric_;
  ModelOutput output_;
  StepGraph& step_;
  Scope names_;
};

const Catalog<MetricFormula>& metric_formulas();

// Repeats a sample's weight, or a time step's mask, along the further axes of `values`.
Expr spread_over(Expr weights, Expr values);
// a / b, and 0 where b is 0.
Expr ratio_or_zero(Expr a, Expr b);
// The sum of the weights in each bin. An id that names no bin must have the weight 0.
Expr weighted_counts(Expr ids, Expr weights, int64_t bins);
// The weighted mean of `values`, over the whole pass.
Tally mean_tally(Expr values, Expr weights);

// Of predictions that are held against thresholds.
enum class Rate : uint8_t {
  true_positives,
  false_positives,
  true_negatives,
  false_negatives,
  precision,
  recall,
  specificity
};
MetricFormula read_rate(Options& options, Rate rate);
// The highest `wanted` at any threshold where `constrained` reaches the value of the option `option`.
MetricFormula read_best_rate(Options& options, Rate wanted, Rate constrained, const char* option);
MetricFormula read_auc(Options& options);

// Of classes.
MetricFormula read_f1_score(Options& options);
MetricFormula read_fbeta_score(Options& options);
MetricFormula read_iou(Options& options);
MetricFormula read_mean_iou(Options& options);
MetricFormula read_one_hot_iou(Options& options);
MetricFormula read_one_hot_mean_iou(Options& options);
MetricFormula read_binary_iou(Options& options);

}  // namespace tapdbg
