#include "tapdbg/nn/step_spec.h"

#include <algorithm>

#include "tapdbg/base/text.h"
#include "tapdbg/nn/activations.h"
#include "tapdbg/nn/functions.h"

namespace tapdbg {
namespace {

Minimize read_minimize(Options& options) {
  Minimize minimize{options.key(), options.text("minimize", std::nullopt)};
  for (const Setting& name :
       options.required("model", R"({"type":["string","array"],"items":{"type":"string"}})", R"("critic")")
           .one_or_more())
    minimize.models.push_back(name.text());
  minimize.optimizer = optimizers().read(options, "optimizer", "rmsprop");
  minimize.every = options.integer("every", 1, 1);
  return minimize;
}

Statement read_statement(const Setting& item, const Setting& list, const std::vector<std::string>& models) {
  if (item.is_text()) return Expression::parse_assignment(item.text(), item.key());
  if (!item.is_object()) item.reject(R"(an assignment in quotes, or {"minimize": ...})");
  const std::optional<Setting> loss = Options(item).optional("minimize", "{}");
  Options options(loss ? item.with_key(list.key_of(loss->text())) : item);
  Minimize minimize = read_minimize(options);
  options.finish();
  for (const std::string& model : minimize.models)
    if (std::ranges::count(models, model) == 0)
      throw InputError("{}: unknown model '{}'; {}", options.key_of("model"), model, suggest(model, models));
  return minimize;
}

std::map<int64_t, double> read_class_weight(const Setting& setting) {
  constexpr int64_t kMostClasses = 1 << 24;
  std::map<int64_t, double> weights;
  for (const auto& [key, weight] : setting.members()) {
    const std::optional<int64_t> id = parse_count(key);
    if (!id || *id >= kMostClasses)
      throw InputError(R"({}: found the key '{}', expected a class id from 0, as in {{"0": 1, "1": 9}})", setting.key(),
                       key);
    weights[*id] = weight.number(kNonNegative);
  }
  return weights;
}

// A list's assignments become statements of their own.
Score read_loss(const Setting& setting, std::vector<Statement>& statements) {
  if (setting.is_object() || (setting.is_text() && (is_identifier(setting.text()) && setting.text() != "y_pred")))
    return {losses().read(setting)};
  const std::vector<Setting> lines = setting.one_or_more();
  if (lines.empty() || !lines.back().is_text())
    setting.reject("a loss's name, an expression, or assignments that end in an expression");
  for (const Setting& line : std::span(lines).first(lines.size() - 1))
    statements.emplace_back(Expression::parse_assignment(line.text(), line.key()));
  Expression last = Expression::parse_either(lines.back().text(), lines.back().key());
  if (last.assigned.empty() || last.assigned == "loss") return {std::move(last)};
  Expression name = Expression::parse(last.assigned, last.where);
  statements.emplace_back(std::move(last));
  return {std::move(name)};
}

void read_custom_step(const Setting& models, const Setting& step, StepSpec& spec) {
  std::vector<std::string> names;
  for (const auto& [name, list] : models.members()) {
    check_name(name, list.key());
    if (network_functions().find_function(name) || name == "print")
      throw InputError("{}: '{}' is a function; choose another name", list.key(), name);
    spec.models.push_back(read_model(names.emplace_back(name), list));
  }
  for (const Setting& item : step.items()) spec.statements.push_back(read_statement(item, step, names));
  if (spec.all<Minimize>().size() > StepSpec::kMostMinimizes)
    throw InputError("step: has more than the limit of {} minimize statements", StepSpec::kMostMinimizes);
}

}  // namespace

const Loss* StepSpec::builtin_loss() const {
  const std::vector<const Score*> scores = all<Score>();
  return scores.empty() ? nullptr : std::get_if<Loss>(&scores[0]->terms);
}

StepSpec read_step_spec(Options& config) {
  // Unlike an optimizer, a loss has no default type.
  const auto typed = [](const CatalogIndex& catalog) {
    return fmt::format(R"({{"allOf":[{}],"required":["type"]}})", catalog.reference());
  };
  const std::string layer_list = layer_list_schema();
  const auto model = config.optional("model", layer_list);
  const auto loss = config.optional(
      "loss",
      fmt::format(R"({{"anyOf":[{},{{"type":["string","array"],"items":{{"type":"string"}}}}]}})", typed(losses())));
  const auto optimizer = config.optional("optimizer", optimizers().reference());
  const auto class_weight = config.optional(
      "class_weight",
      R"({"type":"object","propertyNames":{"pattern":"^[0-9]+$"},"additionalProperties":{"type":"number","minimum":0}})");
  const auto models =
      config.optional("models", fmt::format(R"({{"type":"object","additionalProperties":{}}})", layer_list));
  const auto step =
      config.optional("step", R"({"type":"array","items":{"anyOf":[{"type":"string"},{"$ref":"#/$defs/minimize"}]}})");
  const MetricSettings metrics(config);

  StepSpec spec;
  spec.metrics = metrics.read({});
  for (const auto& shorthand : {model, loss, optimizer, class_weight})
    if (shorthand && (models || step))
      throw InputError("{}: cannot go with `models` and `step`, which replace it", shorthand->key());
  if (models && step) read_custom_step(*models, *step, spec);
  if (!model) return spec.models.empty() ? StepSpec() : spec;
  spec.models.push_back(read_model("", *model));
  spec.statements.emplace_back(Predict{});
  Minimize minimize{
      "optimizer", "loss", {""}, optimizers().read(optimizer.value_or(Setting::parse("{}", "optimizer")), "rmsprop")};
  if (!loss) return spec;
  Score score = read_loss(*loss, spec.statements);
  if (class_weight) score.class_weight = read_class_weight(*class_weight);
  spec.statements.emplace_back(std::move(score));
  spec.statements.emplace_back(std::move(minimize));
  return spec;
}

std::string step_schema_definitions() {
  const auto definition = [](const auto& catalog) {
    return fmt::format(R"("{}":{},)", catalog.title(), catalog.schema());
  };
  return definition(layers()) + definition(activations()) + definition(initializers()) + definition(regularizers()) +
         definition(constraints()) + definition(losses()) + definition(optimizers()) +
         fmt::format(R"("metric":{},"minimize":{})", metric_schema(), Options::describe(read_minimize));
}

}  // namespace tapdbg
