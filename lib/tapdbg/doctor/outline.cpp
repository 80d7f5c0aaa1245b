#include "tapdbg/doctor/outline.h"

#include <algorithm>

#include "tapdbg/base/text.h"
#include "tapdbg/doctor/anatomy.h"
#include "tapdbg/nn/activations.h"

namespace tapdbg {
namespace {

// The name that the first assigned call of a model gives its layers.
std::optional<std::string> call_prefix(const StepSpec& step, const Model& model) {
  if (model.name.empty()) return "";
  for (const Expression* assignment : step.all<Expression>())
    if (assignment->root.kind == Syntax::Kind::call && assignment->root.text == model.name) return assignment->assigned;
  return std::nullopt;
}

std::optional<size_t> trainer_of(const StepSpec& step, const Model& model) {
  const std::vector<const Minimize*> all = step.all<Minimize>();
  for (size_t i = 0; i < all.size(); ++i)
    if (std::ranges::count(all[i]->models, model.name) > 0) return i;
  return std::nullopt;
}

bool is_plain_adam(const RunSpec& spec, const Optimizer& optimizer) {
  const std::optional<Setting> given = spec.config.root().member("optimizer");
  if (optimizer.type != "adam" || !given || !given->is_object()) return optimizer.type == "adam";
  return std::ranges::all_of(
      given->members(), [](const auto& option) { return option.first == "type" || option.first == "learning_rate"; });
}

std::string name_of_layer(const Model& model, size_t index) {
  return model.layers[index].name.empty() ? fmt::format("layer{}", index + 1) : model.layers[index].name;
}

bool answers_to(const Model& model, size_t index, const std::string& name) {
  return name == model.layers[index].name || name == fmt::format("layer{}", index + 1);
}

LayerOutline outline_of_layer(const Layer& layer) {
  const Setting& setting = *layer.setting;
  if (const auto wrapped = setting.member("layer"); wrapped && layer.shares.empty()) {
    LayerOutline outline = outline_of_layer(read_layer(*wrapped));
    if (!layer.trainable) outline.frozen_key = layer.key;
    outline.bidirectional = outline.bidirectional || layer.type == "bidirectional";
    return outline;
  }
  const std::vector<std::string> options = layers().option_names(*layers().find(layer.type));
  const auto takes = [&](std::string_view option) { return std::ranges::count(options, option) > 0; };
  LayerOutline outline{.setting = setting, .key = layer.key, .type = layer.type};
  if (!layer.trainable) outline.frozen_key = layer.key;
  outline.recurrent = takes("recurrent_initializer");
  outline.has_kernel = takes("kernel_initializer") || takes("depthwise_initializer") || takes("layers");
  if (outline.recurrent) outline.activation = "tanh";
  if (layer.type == "softmax") outline.activation = "softmax";
  if (const auto given = setting.member("activation")) outline.activation = activations().read(*given).type;
  for (const char* option : {"units", "filters"}) {
    if (const auto given = setting.member(option)) {
      outline.width_option = option;
      outline.units = given->integer(1);
    }
  }
  if (const auto given = setting.member("rate")) outline.rate = given->number();
  if (const auto given = setting.member("data_format")) outline.channels_first = given->text() == "channels_first";
  return outline;
}

// Whether each of a layer's outputs comes of the same unit of its input.
bool keeps_units(const LayerOutline& layer) {
  const std::string& type = layer.type;
  return type == "activation" || type == "softmax" || type == "prelu" || type == "identity" ||
         type.ends_with("dropout") || type.ends_with("normalization") || type.starts_with("global_") ||
         type == "gaussian_noise";
}

// The layers [first, last] that end in an output of the only model. Nothing if it has no head.
std::optional<std::pair<size_t, size_t>> head_of(const Model& model, std::span<const LayerOutline> outlines,
                                                 const std::string& output) {
  const auto gives_it = [&](const LayerOutline& layer) { return answers_to(model, layer.position, output); };
  const auto end = std::find_if(outlines.rbegin(), outlines.rend(), gives_it);
  if (end == outlines.rend() || !end->ends_its_entry) return std::nullopt;
  const size_t last = outlines.rend() - end - 1;
  size_t first = last;
  for (; outlines[first].width_option.empty(); --first)
    if (first == 0 || !keeps_units(outlines[first]) || !outlines[first].follows) return std::nullopt;
  if (outlines[first].channels_first || outlines[first].bidirectional) return std::nullopt;
  return std::pair(first, last);
}

// Adds a model's layers, with those of its inner models in their place. `around` has what they take from the layer
// that they are parts of, or from the model.
void add_layers(const Model& model, const LayerOutline& around, bool named, std::vector<LayerOutline>& outlines);

void add_layer(const Layer& layer, const LayerOutline& as, bool named, std::vector<LayerOutline>& outlines) {
  LayerOutline outline = outline_of_layer(layer);
  outline.weights = as.weights;
  outline.output = named ? as.output : "";
  outline.position = as.position;
  outline.follows = as.follows;
  outline.trainer = as.trainer;
  outline.frozen_key = !outline.frozen_key.empty() ? outline.frozen_key : as.frozen_key;
  const std::optional<Setting> inner = outline.setting.member("layers");
  if (!inner || !layer.shares.empty()) return outlines.push_back(std::move(outline));
  const Model model = read_model("", *inner);
  add_layers(model, outline, named, outlines);
  const std::optional<Setting> output = outline.setting.member("output");
  if (output && !answers_to(model, model.layers.size() - 1, output->text())) outlines.back().ends_its_entry = false;
}

void add_layers(const Model& model, const LayerOutline& around, bool named, std::vector<LayerOutline>& outlines) {
  for (size_t i = 0; i < model.layers.size(); ++i) {
    const std::vector<Expression>& inputs = model.layers[i].inputs;
    LayerOutline as = around;
    as.weights = dotted(around.weights, name_of_layer(model, i));
    as.output = dotted(around.output, name_of_layer(model, i));
    as.position = around.type.empty() ? i : around.position;
    as.follows = i == 0 ? around.follows : inputs.empty() || answers_to(model, i - 1, inputs[0].text);
    add_layer(model.layers[i], as, named, outlines);
  }
}

}  // namespace

std::optional<Setting> setting_at(const Config& config, const std::string& key) {
  std::optional<Setting> setting = config.root();
  for (const std::string& part : split_at(key, '.')) {
    if (!setting) break;
    const std::vector<Setting> items = setting->is_list() ? setting->items() : std::vector<Setting>();
    const std::optional<int64_t> position = parse_count(part);
    setting = position && *position < std::ssize(items) ? items[*position] : setting->member(part);
  }
  return setting;
}

std::vector<Outline> Outline::of(const RunSpec& spec, const Data& data) {
  const auto kind_of = [](const Field& field) { return field.id.kind; };
  const size_t inputs = std::ranges::count(data.fields(), FieldKind::input, kind_of);
  const size_t outputs = spec.step.output_keys().size();
  const Outline whole(spec);
  std::vector<Outline> outlines(whole.scripted ? 1 : std::max(inputs, outputs), whole);
  for (size_t i = 0; i < outlines.size(); ++i) {
    outlines[i].look_at_input(spec, data.fields()[i % inputs].id);
    outlines[i].look_at_output(spec, data, i % outputs);
  }
  return outlines;
}

Outline::Outline(const RunSpec& spec)
    : custom_step(spec.step.all<Predict>().empty()), scripted(!spec.step.all<Backward>().empty()) {
  for (const Model& model : spec.step.models) add_model(spec, model);
  for (const Minimize* minimize : spec.step.all<Minimize>()) {
    const Syntax& rate = minimize->optimizer.learning_rate.root;
    optimizers.push_back({custom_step ? minimize->key + ".optimizer" : "optimizer", minimize->loss,
                          minimize->optimizer.type,
                          rate.kind == Syntax::Kind::number ? std::optional(rate.number) : std::nullopt,
                          minimize->optimizer.weight_decay, !custom_step && is_plain_adam(spec, minimize->optimizer)});
  }
  for (OptimizerOutline& optimizer : optimizers)
    if (custom_step) optimizer.rate_name = optimizer.loss + ".learning_rate";
  if (scripted) add_script(spec.step);
  if (custom_step) return;
  for (const std::string& name : spec.step.output_names)
    if (const auto ends = head_of(spec.step.models[0], layers, name))
      for (size_t i = ends->first; i <= ends->second; ++i) layers[i].hidden = false;
}

void Outline::add_model(const RunSpec& spec, const Model& model) {
  const std::optional<std::string> prefix = call_prefix(spec.step, model);
  const size_t first = layers.size();
  LayerOutline whole{
      .setting = spec.config.root(), .weights = custom_step ? model.name : "", .output = prefix.value_or("")};
  whole.trainer = trainer_of(spec.step, model);
  add_layers(model, whole, prefix.has_value(), layers);
  for (size_t i = layers.size(); i-- > first + 1;) layers[i - 1].hidden = layers[i].hidden || layers[i].has_kernel;
}

void Outline::add_script(const StepSpec& step) {
  const size_t first = layers.size();
  std::string latest_loss = step.loss_names()[0];
  for (const Statement& statement : step.statements) {
    if (const auto* layer = std::get_if<Layer>(&statement); layer != nullptr && layer->shares.empty()) {
      LayerOutline& outline = layers.emplace_back(outline_of_layer(*layer));
      outline.weights = outline.output = layer->name;
    }
    if (const auto* backward = std::get_if<Backward>(&statement)) latest_loss = backward->loss;
    const auto* update = std::get_if<Optimize>(&statement);
    const std::string key = update == nullptr || update->name.empty() ? "optimizer" : "optimizers." + update->name;
    if (update == nullptr || std::ranges::count(optimizers, key, &OptimizerOutline::key) > 0) continue;
    for (LayerOutline& layer : std::span(layers).subspan(first))
      for (const std::string& pattern : update->weights)
        if (layer.trainable() && matches_pattern(pattern, layer.weights + ".kernel")) layer.trainer = optimizers.size();
    const Syntax& rate = update->optimizer.learning_rate.root;
    optimizers.push_back({key, latest_loss, update->optimizer.type,
                          rate.kind == Syntax::Kind::number ? std::optional(rate.number) : std::nullopt,
                          update->optimizer.weight_decay, false,
                          update->name.empty() ? "learning_rate" : update->name + ".learning_rate"});
  }
  if (optimizers.empty()) optimizers.push_back({"step", latest_loss});  // Its updates are written by hand.
  for (size_t i = layers.size(); i-- > first + 1;) layers[i - 1].hidden = layers[i].hidden || layers[i].has_kernel;
}

void Outline::look_at_script(Trainer& trainer) {
  const std::unique_ptr<StepGraph> step = trainer.build(trainer.first_variant());
  const Anatomy anatomy(*step, trainer.spec().step);
  if (!anatomy.inputs.empty())
    look_at_input(trainer.spec(), trainer.data()->fields()[*step->field_of(anatomy.inputs[0])].id);
  y_true = "y_true";
  const LossComparison* graded = anatomy.graded();
  if (graded == nullptr) return;
  own_names = {{y_true, graded->target->origin->name}, {y_pred, graded->output()->origin->name}};
  labels = graded->by_ids ? Loss::Labels::ids : Loss::Labels::values;
  predicts_amounts = graded->subtracts();
}

void Outline::look_at_input(const RunSpec& spec, const FieldId& field) {
  input = field;
  x = field.name();
  if (custom_step || field.key.empty()) return;
  const std::vector<Layer>& entries = spec.step.models[0].layers;
  const auto reads_it = [this](const Expression& source) { return std::ranges::count(source.names(), x) > 0; };
  const auto reader =
      std::ranges::find_if(entries, [&](const Layer& layer) { return std::ranges::any_of(layer.inputs, reads_it); });
  if (reader == entries.end()) return;
  input_layer_ = std::ranges::find(layers, static_cast<size_t>(reader - entries.begin()), &LayerOutline::position) -
                 layers.begin();
}

void Outline::look_at_output(const RunSpec& spec, const Data& data, size_t number) {
  output = spec.step.output_keys()[number];
  y_pred = dotted("y_pred", output);
  std::vector<FieldId> targets;
  for (const Field& field : data.fields())
    if (field.id.kind == FieldKind::target) targets.push_back(field.id);
  target = {FieldKind::target, output};
  if (targets.size() == 1 && (output.empty() || spec.step.builtin_loss(output) != nullptr)) target = targets[0];
  y_true = target.name();
  if (custom_step) return;

  if (const auto ends = head_of(spec.step.models[0], layers, spec.step.output_names[number])) {
    head_first_ = ends->first;
    head_size_ = ends->second + 1 - ends->first;
  }
  for (const TotalLoss* total_loss : spec.step.all<TotalLoss>()) {
    const auto own = std::ranges::find(total_loss->losses, output, &OutputLoss::output);
    if (own == total_loss->losses.end()) continue;
    loss_key = own->key;
    const Loss* builtin = std::get_if<Loss>(&own->terms);
    if (builtin == nullptr) continue;
    loss = builtin->type;
    labels = builtin->labels;
    ignored_class = builtin->ignored_class;
    const auto flag = setting_at(spec.config, loss_key + ".from_logits");
    from_logits = flag && flag->flag();
  }
}

const LayerOutline* Outline::last_activation() const {
  const LayerOutline* last = output_layer();
  for (const LayerOutline& layer : head())
    if (layer.activation != "linear") last = &layer;
  return last;
}

}  // namespace tapdbg
