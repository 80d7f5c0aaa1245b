#include "tapdbg/nn/step_spec.h"

#include <algorithm>

#include "tapdbg/base/text.h"
#include "tapdbg/nn/activations.h"

namespace tapdbg {
namespace {

std::vector<NamedShape> read_variables(const std::optional<Setting>& setting) {
  std::vector<NamedShape> variables;
  if (!setting) return variables;
  for (const auto& [name, shape] : setting->members()) {
    if (!is_dotted_name(name))
      throw InputError("{}: found '{}', expected a name of letters, digits, underscores and dots", setting->key(),
                       name);
    variables.push_back({name, shape.key()});
    for (const Setting& size : shape.items()) variables.back().shape.push_back(size.integer(0, kMaxElements));
  }
  return variables;
}

std::shared_ptr<const CodeLines> read_code_lines(const Setting& setting) {
  CodeLines lines;
  for (const auto& [file, by_line] : setting.members()) {
    for (const auto& [line, text] : by_line.members()) {
      const std::optional<int64_t> number = parse_count(line);
      if (!number) throw InputError("{}: found the key '{}', expected the number of a line", by_line.key(), line);
      lines[{file, *number}] = text.text();
    }
  }
  return std::make_shared<const CodeLines>(std::move(lines));
}

std::vector<NamedShape> read_inputs(const Setting& setting) {
  std::vector<NamedShape> inputs;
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

std::string object_of(std::string_view schema) {
  return fmt::format(R"({{"type":"object","additionalProperties":{}}})", schema);
}

// What a capture says of its script for the doctor's sake. It changes nothing in a run.
void read_script_facts(Options& config) {
  if (const auto places = config.optional("code_of", object_of(R"({"type":"string"})")))
    for (const auto& [key, place] : places->members())
      if (!Code::parse(place.text())) place.reject(R"(a file and a line, as in "train.py:21")");
  const auto read_mode = [](Options& options) {
    options.integer("step", 1, 1);
    return read_code(options);
  };
  if (const auto mode = config.optional("inference_mode", Options::describe(read_mode))) {
    Options options(*mode);
    read_mode(options);
    options.finish();
  }
}

// The keys of a step that is written out.
class CustomStep {
 public:
  explicit CustomStep(Options& config)
      : models_(config.optional("models", object_of(layer_list_schema()))),
        parameters_(config.optional("parameters", object_of(kShapeSchema))),
        buffers_(config.optional("buffers", object_of(kShapeSchema))),
        step_(config.optional("step", kStatements)),
        test_step_(config.optional("test_step", kStatements)),
        optimizers_(config.optional("optimizers", object_of(optimizers().reference()))) {}

  bool is_given() const { return models_ || step_; }

  void read(const std::optional<Setting>& optimizer, StepSpec& spec) const {
    for (const auto& part : {models_, parameters_, buffers_, test_step_, optimizers_})
      if (part && !step_) throw InputError("`{}` and `step` go together; add the one that is missing", part->key());
    if (!step_) return;
    StatementContext context;
    if (optimizer) context.optimizers.emplace("", optimizers().read(*optimizer, "rmsprop"));
    if (optimizers_)
      for (const auto& [name, setting] : optimizers_->members())
        context.optimizers.emplace(name, optimizers().read(setting, "rmsprop"));
    for (const auto& [name, list] : models_ ? models_->members() : std::vector<std::pair<std::string, Setting>>()) {
      check_name(name, list.key());
      if (name == "print") throw InputError("{}: '{}' is a function; choose another name", list.key(), name);
      spec.models.push_back(read_model(context.models.emplace_back(name), list));
    }
    spec.parameters = read_variables(parameters_);
    spec.buffers = read_variables(buffers_);
    spec.statements = read_statements(*step_, context);
    if (test_step_) spec.test_statements = read_statements(*test_step_, context);
    if (spec.all<Minimize>().size() > StepSpec::kMostMinimizes)
      throw InputError("step: has more than the limit of {} minimize statements", StepSpec::kMostMinimizes);
    if (optimizer &&
        std::ranges::none_of(spec.all<Optimize>(), [](const Optimize* each) { return each->name.empty(); }))
      throw InputError("optimizer: cannot go with `models` and `step`, which replace it, unless a statement optimizes");
    if (spec.models.empty() && spec.parameters.empty() && spec.all<Layer>().empty())
      throw InputError("`models` and `step` go together; add the one that is missing");
  }

 private:
  static constexpr std::string_view kStatements = R"({"type":"array","items":{"$ref":"#/$defs/statement"}})";

  std::optional<Setting> models_;
  std::optional<Setting> parameters_;
  std::optional<Setting> buffers_;
  std::optional<Setting> step_;
  std::optional<Setting> test_step_;
  std::optional<Setting> optimizers_;
};

}  // namespace

std::vector<std::string> StepSpec::loss_names() const {
  std::vector<std::string> names;
  for (const Statement& statement : statements) {
    const auto* minimize = std::get_if<Minimize>(&statement);
    const auto* backward = std::get_if<Backward>(&statement);
    const std::string* loss = minimize ? &minimize->loss : backward ? &backward->loss : nullptr;
    if (loss && std::ranges::count(names, *loss) == 0) names.push_back(*loss);
  }
  return names;
}

const Loss* StepSpec::builtin_loss(const std::string& output) const {
  for (const TotalLoss* total_loss : all<TotalLoss>())
    for (const OutputLoss& loss : total_loss->losses)
      if (loss.output == output || (total_loss->losses.size() == 1 && (output.empty() || loss.output.empty())))
        return std::get_if<Loss>(&loss.terms);
  return nullptr;
}

StepSpec read_step_spec(Options& config) {
  const std::string layer_list = layer_list_schema();
  const auto inputs = config.optional("inputs", object_of(kShapeSchema));
  const auto model = config.optional("model", layer_list);
  const auto outputs = config.optional(
      "outputs",
      R"({"type":["string","array","object"],"items":{"type":"string"},"additionalProperties":{"type":"string"}})");
  const LossSettings loss_settings(config);
  const auto optimizer = config.optional("optimizer", optimizers().reference());
  const CustomStep custom(config);
  const auto aliases = config.optional("aliases", object_of(R"({"type":"string"})"));
  const auto code = config.optional("code", object_of(object_of(R"({"type":"string"})")));
  read_script_facts(config);
  const MetricSettings metrics(config);

  StepSpec spec;
  for (const auto& shorthand :
       {model, outputs, loss_settings.loss, loss_settings.loss_weights, loss_settings.class_weight})
    if (shorthand && custom.is_given())
      throw InputError("{}: cannot go with `models` and `step`, which replace it", shorthand->key());
  if (inputs) spec.inputs = read_inputs(*inputs);
  custom.read(optimizer, spec);
  if (aliases) spec.aliases = aliases->members();
  if (code) spec.code_lines = read_code_lines(*code);
  if (model) {
    Model& only = spec.models.emplace_back(read_model("", *model));
    const std::string& last = only.layers.back().name;
    spec.output_names = outputs ? read_outputs(*outputs, only)
                                : std::vector{last.empty() ? fmt::format("layer{}", only.layers.size()) : last};
    spec.statements.emplace_back(Predict{});
  }
  spec.metrics = metrics.read(spec.output_names);
  if (!model) return spec.is_empty() ? StepSpec() : spec;
  Minimize minimize{
      "optimizer", "loss", {""}, optimizers().read(optimizer.value_or(Setting::parse("{}", "optimizer")), "rmsprop")};
  if (!loss_settings.loss) return spec;
  spec.statements.emplace_back(loss_settings.read(spec.output_names));
  spec.statements.emplace_back(std::move(minimize));
  return spec;
}

std::string step_schema_definitions() {
  const auto definition = [](const auto& catalog) {
    return fmt::format(R"("{}":{},)", catalog.title(), catalog.schema());
  };
  return definition(layers()) + definition(activations()) + definition(initializers()) + definition(regularizers()) +
         definition(constraints()) + definition(losses()) + definition(optimizers()) +
         fmt::format(R"("metric":{},"statement":{})", metric_schema(), statement_schema());
}

}  // namespace tapdbg
