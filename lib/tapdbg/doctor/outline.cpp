#include "tapdbg/doctor/outline.h"

#include <algorithm>
#include "tapdbg/nn/activations.h"

namespace tapdbg {
namespace {

// The name that the first assigned call of a model gives its layers.
std::optional<std::string> call_prefix(const StepSpec& step, const Model& model) {
  if (model.name.empty()) return "";
  for (const Expression* assignment : step.all<Expression>())
    if (assignment->root.kind == Syntax::Kind::call && assignment->root.text == model.name)
      return assignment->assigned + ".";
  return std::nullopt;
}

std::optional<size_t> trainer_of(const StepSpec& step, const Model& model) {
  const std::vector<const Minimize*> all = step.all<Minimize>();
  for (size_t i = 0; i < all.size(); ++i)
    if (std::ranges::count(all[i]->models, model.name) > 0) return i;
  return std::nullopt;
}

bool is_plain_adam(const RunSpec& spec, const Optimizer& optimizer) {
  const std::optional<Setting> given = member_of(spec.config.root(), "optimizer");
  if (optimizer.type != "adam" || !given || !given->is_object()) return optimizer.type == "adam";
  return std::ranges::all_of(
      given->members(), [](const auto& option) { return option.first == "type" || option.first == "learning_rate"; });
}

}  // namespace

std::optional<Setting> member_of(const Setting& object, std::string_view name) {
  if (!object.is_object()) return std::nullopt;
  for (const auto& [key, value] : object.members())
    if (key == name && !value.is_null()) return value;
  return std::nullopt;
}

Outline::Outline(const RunSpec& spec) : custom_step(spec.step.all<Predict>().empty()) {
  for (const Model& model : spec.step.models) add_model(spec, model);
  for (const Minimize* minimize : spec.step.all<Minimize>()) {
    const Syntax& rate = minimize->optimizer.learning_rate.root;
    optimizers.push_back({custom_step ? minimize->key + ".optimizer" : "optimizer", minimize->loss,
                          minimize->optimizer.type,
                          rate.kind == Syntax::Kind::number ? std::optional(rate.number) : std::nullopt,
                          minimize->optimizer.weight_decay, !custom_step && is_plain_adam(spec, minimize->optimizer)});
  }
  if (const Loss* builtin = spec.step.builtin_loss()) {
    loss = builtin->type;
    labels = builtin->labels;
    ignored_class = builtin->ignored_class;
    const auto flag = member_of(*member_of(spec.config.root(), "loss"), "from_logits");
    from_logits = flag && flag->flag();
  }
  for (size_t i = 0; i < layers.size() && !custom_step; ++i) {
    if (layers[i].type == "dense") head_ = i;
    if (layers[i].type == "lambda" || layers[i].type == "reshape" || layers[i].type == "flatten") head_.reset();
  }
}

void Outline::add_model(const RunSpec& spec, const Model& model) {
  const Setting root = spec.config.root();
  const std::vector<Setting> settings =
      (custom_step ? member_of(*member_of(root, "models"), model.name) : member_of(root, "model"))->items();
  const std::optional<std::string> prefix = call_prefix(spec.step, model);
  for (size_t i = 0; i < model.layers.size(); ++i) {
    const Layer& layer = model.layers[i];
    const std::string name = layer.name.empty() ? fmt::format("layer{}", i + 1) : layer.name;
    LayerOutline outline{
        .setting = settings[i],
        .key = layer.key,
        .type = layer.type,
        .weights = custom_step ? fmt::format("{}.{}", model.name, name) : name,
        .output = prefix ? *prefix + name : "",
        .trainable = layer.trainable,
        .hidden = std::ranges::count(std::span(model.layers).subspan(i + 1), "dense", &Layer::type) > 0,
        .trainer = trainer_of(spec.step, model)};
    if (const auto given = member_of(settings[i], "activation")) outline.activation = activations().read(*given).type;
    if (const auto given = member_of(settings[i], "units")) outline.units = given->integer(1);
    if (const auto given = member_of(settings[i], "rate")) outline.rate = given->number();
    layers.push_back(std::move(outline));
  }
}

const LayerOutline* Outline::last_activation() const {
  const LayerOutline* last = last_dense();
  for (const LayerOutline& layer : head())
    if (layer.activation != "linear") last = &layer;
  return last;
}

}  // namespace tapdbg
