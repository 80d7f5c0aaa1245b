#include "tapdbg/nn/metrics.h"

#include <algorithm>

#include "tapdbg/base/text.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/compile.h"
#include "tapdbg/nn/metric_formulas.h"

namespace tapdbg {
namespace {

constexpr std::string_view kMetricList =
    R"({"anyOf":[{"$ref":"#/$defs/metric"},{"type":"array","items":{"$ref":"#/$defs/metric"}}]})";

// Keeps the rows of every name that the expression reads, and computes it on all of them at once.
Tally gathering_tally(const Expression& expression, const MetricInputs& inputs) {
  compile(expression, inputs.names(), inputs.graph());  // Its errors come first, with their carets.
  std::vector<std::string> names = expression.names();
  std::erase_if(names, [&](const std::string& name) { return !inputs.names().knows(name); });
  Tally tally;
  for (const std::string& name : names) {
    const Expr value = inputs.names().find(name);
    if (!inputs.has_rows(name))
      throw InputError(R"({} has the shape {}, but "over": "epoch" takes only names with a row for each sample)", name,
                       to_string(value.shape()));
    tally.totals.push_back({value.dtype() == DType::int64 ? to_float(value) : value, Total::Kind::rows});
  }
  if (names.empty()) throw InputError(R"(reads no tensor, so "over": "epoch" has no rows to gather)");
  tally.result = [expression, names](const std::vector<Expr>& rows, const Scope& functions) {
    Scope scope(&functions);
    for (size_t i = 0; i < names.size(); ++i) scope.define({names[i]}, rows[i]);
    return to_float(compile(expression, scope, rows[0].graph()));
  };
  return tally;
}

MetricFormula read_expression_metric(Options& options) {
  options.required("name", R"({"type":"string"})", R"("worst")");
  const Setting text = options.required("expr", R"({"type":["string","array"],"items":{"type":"string"}})",
                                        R"json("max(loss.per_sample)")json");
  const std::vector<Setting> lines = text.one_or_more();
  if (lines.empty()) text.reject("an expression, or assignments that end in an expression");
  std::vector<Expression> assignments;
  for (const Setting& line : std::span(lines).first(lines.size() - 1))
    assignments.push_back(Expression::parse_assignment(line.text(), line.key()));
  const Expression expression = Expression::parse(lines.back().text(), lines.back().key());
  const auto over = options.optional_choice("over", {"batch", "steps", "epoch"});
  if (over == "epoch" && !assignments.empty()) text.reject(R"(one expression, since "over" is "epoch")");
  if (over == "epoch")
    return {.tally = [expression](const MetricInputs& inputs) { return gathering_tally(expression, inputs); },
            .higher_is_better = std::nullopt};
  const auto values = [=](const MetricInputs& inputs) { return inputs.evaluate(assignments, expression); };
  if (over != "steps") return {.values = values, .higher_is_better = std::nullopt};
  const auto tally = [values](const MetricInputs& inputs) {
    const Expr value = mean(to_float(values(inputs)));
    return mean_tally(value, inputs.weights_for(value));
  };
  return {.tally = tally, .higher_is_better = std::nullopt};
}

MetricFormula loss_as_metric(const Loss& loss) {
  const auto values = [loss](const MetricInputs& inputs) {
    const Expr y_pred = inputs.y_pred();
    return loss.terms(inputs.y_true(), y_pred);
  };
  return {.values = values, .higher_is_better = false, .ignored_class = loss.ignored_class};
}

bool is_expression_metric(const Setting& setting) { return setting.is_object() && !setting.member("type"); }

Metric read_metric(const Setting& setting) {
  Metric metric{.setting = setting};
  if (is_expression_metric(setting)) {
    Options options(setting);
    metric.formula = read_expression_metric(options);
    options.finish();
  } else {
    const Setting type = setting.member("type").value_or(setting);
    const bool is_loss = type.is_text() && !metric_formulas().find(type.text()) && losses().find(type.text());
    metric.formula = is_loss ? loss_as_metric(losses().read(setting)) : metric_formulas().read(setting);
    // As in Keras, "mae" is reported as mae, and "MeanAbsoluteError" as mean_absolute_error.
    const CatalogIndex& index = is_loss ? static_cast<const CatalogIndex&>(losses()) : metric_formulas();
    const std::vector<std::string>& spellings = index.spellings()[index.find(type.text()).value_or(0)];
    metric.name = lower_case(type.text());
    if (std::ranges::count(spellings, metric.name) == 0) metric.name = spellings[0];
  }
  if (const std::optional<Setting> name = setting.member("name")) {
    metric.name = name->text();
    if (!is_identifier(metric.name)) name->reject("a name of letters, digits and underscores");
  }
  return metric;
}

// Each entry of `metrics` or `weighted_metrics`, once for each output that it applies to.
std::vector<Metric> read_metric_list(const Setting& list, const std::vector<std::string>& keys) {
  std::vector<Metric> metrics;
  const auto is_key = [&](const std::string& name) { return std::ranges::count(keys, name) > 0; };
  const auto has_option = [&](const char* name) { return list.has(name) && !is_key(name); };
  if (list.is_object() && !keys[0].empty() && !has_option("type") && !has_option("expr")) {
    for (const auto& [key, own] : list.members())
      if (!is_key(key)) throw InputError("{}: there is no output '{}'; {}", own.key(), key, suggest(key, keys));
    for (const std::string& key : keys)
      if (const std::optional<Setting> own = list.member(key))
        for (const Setting& item : own->one_or_more()) metrics.emplace_back(read_metric(item)).output = key;
    return metrics;
  }
  const auto is_for_all = [&](const Setting& item) { return keys.size() == 1 || !is_expression_metric(item); };
  for (const std::string& key : keys)
    for (const Setting& item : list.one_or_more())
      if (is_for_all(item)) metrics.emplace_back(read_metric(item)).output = key;
  for (const Setting& item : list.one_or_more())
    if (!is_for_all(item)) metrics.push_back(read_metric(item));
  return metrics;
}

// A value for the batch, to be averaged over batches as it is; or else totals.
struct BuiltMetric {
  Expr mean;
  Tally tally;
};

BuiltMetric build_metric(const Metric& metric, const ModelOutput& output, StepGraph& step) {
  const MetricInputs inputs(metric, output, step);
  if (metric.formula.tally) return {{}, metric.formula.tally(inputs)};
  const Expr values = metric.formula.values(inputs);
  // An expression may have reduced the time steps away.
  const bool masked = output.mask && values.rank() >= output.mask.rank() &&
                      std::ranges::equal(output.mask.shape(), std::span(values.shape()).first(output.mask.rank()));
  if (!masked && !metric.weighted) return {mean(values)};
  Expr weights = inputs.weights_for(values);
  if (masked) weights = weights * spread_over(output.mask, values);
  if (metric.formula.ignored_class && (masked || inputs.output().sample_weight))
    weights = where(equal(reshape(inputs.y_true(), values.shape()), *metric.formula.ignored_class), 0, weights);
  return {{}, mean_tally(to_float(values), weights)};
}

void add_metric(const Metric& metric, const ModelOutput& output, StepGraph& step) {
  if (std::ranges::count(step.means, metric.name, &NamedExpr::name) > 0 ||
      std::ranges::count(step.tallies, metric.name, &Tally::name) > 0)
    throw InputError(R"(metrics: two things to average are named '{}'; give one another "name")", metric.name);
  const auto within_metric = [&metric, &step](const std::function<Expr()>& build) {
    const OriginScope origin(step.graph, Pass::forward, metric.name, metric.name);
    return with_errors_at(metric.setting.key(), build);
  };
  const auto build = [=, &metric, &step] {
    BuiltMetric built;
    within_metric([&] { return (built = build_metric(metric, output, step)).mean; });
    return built;
  };
  // Values given from outside need not suit a metric that nobody asks for.
  std::optional<BuiltMetric> known;
  if (step.overrides.empty()) {
    known = build();
    known->tally.name = metric.name;
    known->tally.definition = (metric.weighted ? "weighted " : "") + json_of(metric.setting.json());
    if (known->mean) step.means.push_back({metric.name, known->mean});
    if (!known->mean) step.tallies.push_back(known->tally);
  }
  if (step.names.knows(metric.name)) return;
  const auto batch_value = [=, &step] {
    const BuiltMetric built = known ? *known : build();
    std::vector<Expr> parts;
    parts.reserve(built.tally.totals.size());
    for (const Total& total : built.tally.totals) parts.push_back(total.part);
    return built.mean ? built.mean : within_metric([&] { return built.tally.result(parts, step.names); });
  };
  step.names.define_lazily({.text = metric.name, .role = Name::Role::metric, .place = metric.setting.key()},
                           batch_value);
}

}  // namespace

MetricSettings::MetricSettings(Options& config) {
  const std::string schema = fmt::format(
      R"({{"anyOf":[{0},{{"type":"object","propertyNames":{{"not":{{"enum":["type","expr"]}}}},"additionalProperties":{0}}}]}})",
      kMetricList);
  plain_ = config.optional("metrics", schema);
  weighted_ = config.optional("weighted_metrics", schema);
}

std::vector<Metric> MetricSettings::read(const std::vector<std::string>& output_names) const {
  const std::vector<std::string> keys = output_names.empty() ? std::vector<std::string>{""} : output_names;
  std::vector<Metric> metrics;
  for (const bool weighted : {false, true}) {
    const std::optional<Setting>& list = weighted ? weighted_ : plain_;
    if (!list) continue;
    for (Metric& metric : read_metric_list(*list, keys)) {
      if (keys.size() == 1) metric.output = "";
      if (weighted && is_expression_metric(metric.setting) && (metric.formula.tally || !metric.output))
        throw InputError("{}: cannot be weighted from outside; list it in `metrics`, and use sample_weight in it",
                         metric.setting.key());
      const std::string prefix = metric.output.value_or("").empty() ? "" : metric.output.value_or("") + "_";
      const bool taken = weighted && std::ranges::count(metrics, prefix + metric.name, &Metric::name) > 0;
      metric.name = prefix + (taken ? "weighted_" : "") + metric.name;
      metric.weighted = weighted;
      metrics.push_back(std::move(metric));
    }
  }
  return metrics;
}

std::string metric_schema() {
  return fmt::format(R"({{"anyOf":[{},{},{}]}})", metric_formulas().schema(), losses().reference(),
                     Options::describe(read_expression_metric));
}

void add_metrics(const std::vector<Metric>& metrics, const std::vector<ModelOutput>& outputs, StepGraph& step) {
  for (const Metric& metric : metrics) {
    const auto output =
        std::ranges::find_if(outputs, [&](const ModelOutput& each) { return each.key == metric.output; });
    add_metric(metric, output == outputs.end() ? ModelOutput{metric.output.value_or("")} : *output, step);
  }
}

Expr compared_tensor(const StepGraph& step, const std::string& name, const std::string& where) {
  if (const Expr value = step.names.find(name)) return to_float(value);
  throw ExpressionError("{}: needs {}, and there is none; {}", where, name,
                        name.starts_with("y_true") ? R"(name a column in data.target, or give data.train a "y")"
                                                   : "assign it in the step");
}

}  // namespace tapdbg
