#include "tapdbg/nn/metrics.h"

#include <algorithm>

#include "tapdbg/base/text.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/compile.h"
#include "tapdbg/nn/losses.h"

namespace tapdbg {
namespace {

using Comparison = std::function<Expr(Expr y_true, Expr y_pred)>;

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

const Catalog<Comparison>& accuracies() {
  static const Catalog<Comparison> catalog(
      "metric", {
                    {{"accuracy", "acc"}, [](Options&) { return Comparison(hits); }},
                    {{"categorical_accuracy"}, [](Options&) { return Comparison(categorical_hits); }},
                    {{"sparse_categorical_accuracy"}, [](Options&) { return Comparison(sparse_hits); }},
                    {{"binary_accuracy"},
                     [](Options& options) -> Comparison {
                       return [threshold = options.number("threshold", 0.5)](Expr y_true, Expr y_pred) {
                         return binary_hits(y_true, y_pred, threshold);
                       };
                     }},
                });
  return catalog;
}

Metric read_expression_metric(Options& options) {
  const Setting name = options.required("name", R"({"type":"string"})", R"("worst")");
  if (!is_identifier(name.text())) name.reject("a name of letters, digits and underscores");
  const Setting text = options.required("expr", R"({"type":"string"})", R"json("max(loss.per_sample)")json");
  return {name.text(), [expression = Expression::parse(text.text(), text.key())](StepGraph& step) {
            return mean(compile(expression, step.names, step.graph));
          }};
}

std::string type_named_by(const Setting& setting) {
  if (setting.is_text()) return setting.text();
  for (const auto& [name, value] : setting.members())
    if (name == "type") return value.text();
  return "";
}

}  // namespace

Expr placed_at(const std::string& where, const std::function<Expr()>& build) {
  try {
    return build();
  } catch (const ExpressionError&) {
    throw;
  } catch (const InputError& error) {
    throw ExpressionError("{}: {}", where, error.what());
  }
}

Expr compared_tensor(const StepGraph& step, const std::string& name, const std::string& where) {
  if (const Expr value = step.names.find(name)) return to_float(value);
  throw ExpressionError(
      "{}: needs {}, and there is none; {}", where, name,
      name == "y_true" ? R"(name a column in data.target, or give data.train a "y")" : "assign it in the step");
}

Metric read_metric(const Setting& setting) {
  const std::string type = type_named_by(setting);
  if (type.empty() && setting.is_object()) {
    Options options(setting);
    Metric metric = read_expression_metric(options);
    options.finish();
    return metric;
  }
  const CatalogIndex& index = losses().find(type) ? static_cast<const CatalogIndex&>(losses()) : accuracies();
  const Comparison compare = losses().find(type) ? losses().read(setting).terms : accuracies().read(setting);
  // As in Keras, "mae" is reported as mae, and "MeanAbsoluteError" as mean_absolute_error.
  const std::vector<std::string>& spellings = index.spellings()[*index.find(type)];
  const std::string name = std::ranges::count(spellings, lower_case(type)) > 0 ? lower_case(type) : spellings[0];
  return {name, [compare, key = setting.key()](StepGraph& step) {
            const Expr y_pred = compared_tensor(step, "y_pred", key);
            return placed_at(key, [&] { return mean(compare(compared_tensor(step, "y_true", key), y_pred)); });
          }};
}

std::string metric_schema() {
  return fmt::format(R"({{"anyOf":[{},{},{}]}})", accuracies().schema(), losses().reference(),
                     Options::describe(read_expression_metric));
}

}  // namespace tapdbg
