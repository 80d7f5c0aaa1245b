#include "tapdbg/nn/step_spec.h"

#include <algorithm>

#include "tapdbg/base/text.h"
#include "tapdbg/nn/activations.h"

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

std::vector<InputShape> read_inputs(const Setting& setting) {
  std::vector<InputShape> inputs;
  for (const auto& [key, shape] : setting.members())
    inputs.push_back({key == "x" && setting.members().size() == 1 ? key : "x." + key, shape.key(), read_shape(shape)});
  return inputs;
}

// Returns the outputs' names: the layers' own, unless an object gives others.
std::vector<std::string> read_outputs(const Setting& setting, Model& model) {
  std::vector<std::pair<std::string, Setting>> entries;
  if (setting.is_object()) entries = setting.members();
  for (const Setting& layer : setting.is_object() ? std::vector<Setting>() : setting.one_or_more())
    entries.emplace_back(layer.text(), layer);
  std::vector<std::string> names;
  for (auto& [name, layer] : entries) {
    std::ranges::replace(name, '.', '_');  // So that epoch_lstm_state_h_loss is one word.
    if (!is_identifier("_" + name) || name.empty())
      throw InputError("{}: found '{}', expected a name of letters, digits and underscores", setting.key(), name);
    if (std::ranges::count(names, name) > 0) throw InputError("{}: lists '{}' twice; keep one", setting.key(), name);
    names.push_back(name);
    model.outputs.push_back(layer.text());
  }
  if (names.empty()) setting.reject("at least one layer");
  return names;
}

void read_custom_step(const Setting& models, const Setting& step, StepSpec& spec) {
  std::vector<std::string> names;
  for (const auto& [name, list] : models.members()) {
    check_name(name, list.key());
    if (name == "print") throw InputError("{}: '{}' is a function; choose another name", list.key(), name);
    spec.models.push_back(read_model(names.emplace_back(name), list));
  }
  for (const Setting& item : step.items()) spec.statements.push_back(read_statement(item, step, names));
  if (spec.all<Minimize>().size() > StepSpec::kMostMinimizes)
    throw InputError("step: has more than the limit of {} minimize statements", StepSpec::kMostMinimizes);
}

}  // namespace

const Loss* StepSpec::builtin_loss(const std::string& output) const {
  for (const Score* score : all<Score>())
    for (const OutputLoss& loss : score->losses)
      if (loss.output == output || (score->losses.size() == 1 && (output.empty() || loss.output.empty())))
        return std::get_if<Loss>(&loss.terms);
  return nullptr;
}

StepSpec read_step_spec(Options& config) {
  const std::string layer_list = layer_list_schema();
  const auto inputs =
      config.optional("inputs", fmt::format(R"({{"type":"object","additionalProperties":{}}})", kShapeSchema));
  const auto model = config.optional("model", layer_list);
  const auto outputs = config.optional(
      "outputs",
      R"({"type":["string","array","object"],"items":{"type":"string"},"additionalProperties":{"type":"string"}})");
  const ScoreSettings score(config);
  const auto optimizer = config.optional("optimizer", optimizers().reference());
  const auto models =
      config.optional("models", fmt::format(R"({{"type":"object","additionalProperties":{}}})", layer_list));
  const auto step =
      config.optional("step", R"({"type":"array","items":{"anyOf":[{"type":"string"},{"$ref":"#/$defs/minimize"}]}})");
  const MetricSettings metrics(config);

  StepSpec spec;
  for (const auto& shorthand : {model, outputs, score.loss, score.loss_weights, score.class_weight, optimizer})
    if (shorthand && (models || step))
      throw InputError("{}: cannot go with `models` and `step`, which replace it", shorthand->key());
  if (inputs) spec.inputs = read_inputs(*inputs);
  if (models && step) read_custom_step(*models, *step, spec);
  if (model) {
    Model& only = spec.models.emplace_back(read_model("", *model));
    const std::string& last = only.layers.back().name;
    spec.output_names = outputs ? read_outputs(*outputs, only)
                                : std::vector{last.empty() ? fmt::format("layer{}", only.layers.size()) : last};
    spec.statements.emplace_back(Predict{});
  }
  spec.metrics = metrics.read(spec.output_names);
  if (!model) return spec.models.empty() ? StepSpec() : spec;
  Minimize minimize{
      "optimizer", "loss", {""}, optimizers().read(optimizer.value_or(Setting::parse("{}", "optimizer")), "rmsprop")};
  if (!score.loss) return spec;
  spec.statements.emplace_back(score.read(spec.output_names));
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
