#include <algorithm>

#include "tapdbg/graph/arrays.h"
#include "tapdbg/lang/compile.h"
#include "tapdbg/nn/metric_formulas.h"

namespace tapdbg {

MetricInputs::MetricInputs(const Metric& metric, ModelOutput output, StepGraph& step)
    : metric_(metric), output_(std::move(output)), step_(step), names_(&step.names) {
  if (!metric.weighted) output_.sample_weight = {};
  if (output_.key.empty()) return;
  names_.define_lazily({"y_true"}, [this] { return y_true(); });
  names_.define_lazily({"y_pred"}, [this] { return y_pred(); });
}

Expr MetricInputs::y_true() const { return compared_tensor(step_, own("y_true"), metric_.setting.key()); }
Expr MetricInputs::y_pred() const { return compared_tensor(step_, own("y_pred"), metric_.setting.key()); }

Expr MetricInputs::evaluate(const std::vector<Expression>& assignments, const Expression& last) const {
  Scope scope(&names_);
  for (const Expression& line : assignments) {
    const OriginScope code(graph(), line.code);
    const Expr value = compile(line, scope, graph());
    if (line.assigned.empty()) continue;
    scope.define({line.assigned}, step_.assign(metric_.name + "." + line.assigned, value, line.where));
  }
  return compile(last, scope, graph());
}

std::pair<Expr, Expr> MetricInputs::matched() const {
  Expr predictions = y_pred();
  Expr labels = y_true();
  const Loss* loss = output_.loss;
  if (loss && loss->labels == Loss::Labels::ids && predictions.rank() > 1 &&
      checked_axis(loss->class_axis, predictions.shape()) == predictions.rank() - 1)
    labels = one_hot(ids_for(labels, predictions, -1), predictions.shape().back());
  match_ranks(labels, predictions);
  if (labels.shape() != predictions.shape() || labels.rank() == 0)
    throw InputError("y_true has the shape {} and y_pred has {}; this metric needs a label for each prediction",
                     to_string(labels.shape()), to_string(predictions.shape()));
  if (labels.rank() > 1) return {labels, predictions};
  labels = expand_dims(labels, 1);
  return {labels, expand_dims(predictions, 1)};
}

Expr MetricInputs::weights_for(Expr values) const {
  return output_.sample_weight ? spread_over(output_.sample_weight, values) : full(graph(), values.shape(), 1);
}

bool MetricInputs::has_rows(const std::string& name) const {
  const Expr value = names_.find(name);
  const Name* facts = step_.names.facts(name);
  const bool of_weight = facts && facts->role != Name::Role::value && !facts->batch_axis && !facts->layer.empty();
  return value.rank() > 0 && value.shape()[0] == step_.variant.batch_size && !of_weight;
}

void MetricInputs::warn(const std::string& message) const {
  step_.warnings.push_back(fmt::format("{}: {}", metric_.setting.key(), message));
}

Expr spread_over(Expr weights, Expr values) {
  Shape shape = weights.shape();
  while (std::ssize(shape) > values.rank() && shape.back() == 1) shape.pop_back();
  const auto fits = [](int64_t size, int64_t wanted) { return size == wanted || size == 1; };
  if (std::ssize(shape) > values.rank() || !std::equal(shape.begin(), shape.end(), values.shape().begin(), fits))
    throw InputError("its values have the shape {}, which weights or a mask of the shape {} do not fit",
                     to_string(values.shape()), to_string(weights.shape()));
  shape.resize(values.rank(), 1);
  return broadcast_to(reshape(to_float(weights), shape), values.shape());
}

Expr ratio_or_zero(Expr a, Expr b) {
  const Expr ratio = a / b;
  return where(equal(b, 0), 0, ratio);
}

Expr weighted_counts(Expr ids, Expr weights, int64_t bins) {
  // A long float32 sum loses its small terms, so a large batch is counted row by row.
  constexpr int64_t kLongestSum = 1 << 16;
  constexpr int64_t kMostBins = 1 << 24;
  const int64_t rows = ids.shape()[0];
  if (ids.size() <= kLongestSum || rows * bins > std::min(ids.size(), kMostBins))
    return scatter_add(weights, ids, bins);
  const Expr by_row = reshape(ids, {rows, -1});
  const Expr places = by_row + expand_dims(arange(ids.graph(), rows), 1) * static_cast<double>(bins);
  return sum(reshape(scatter_add(reshape(weights, places.shape()), places, rows * bins), {rows, bins}), {0});
}

Tally mean_tally(Expr values, Expr weights) {
  const Expr weighted = values * weights;
  const Expr total = sum(where(weights, weighted, 0));
  return {{{total}, {sum(weights)}},
          [](const std::vector<Expr>& totals, const Scope&) { return ratio_or_zero(totals[0], totals[1]); }};
}

}  // namespace tapdbg
