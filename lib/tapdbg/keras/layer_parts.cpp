#include "tapdbg/keras/layer_parts.h"

#include <fmt/core.h>

#include <limits>
#include <set>

#include "tapdbg/nn/activations.h"
#include "tapdbg/nn/initializers.h"

namespace tapdbg {
namespace {

// The options that every layer has, of a layer that serves as an activation.
void finish_activation_layer(KerasObject& layer) {
  require_float32(layer);
  layer.ignore({"name", "trainable"});
  layer.finish();
}

}  // namespace

Json take_axis(KerasObject& layer, const Json& fallback) {
  const Json axis = layer.take("axis", fallback);
  return axis.is_array() && axis.size() == 1 ? axis.at(0) : axis;
}

Json activation_of_layer(KerasObject& layer) {
  const std::string& kind = layer.kind();
  if (kind == "Activation") return take_activation(layer, "activation");
  Json activation;
  if (kind == "ReLU") {
    activation["type"] = "relu";
    layer.pass(activation, "max_value");
    if (activation.value("max_value", Json()) == std::numeric_limits<float>::max()) activation.erase("max_value");
    layer.pass(activation, "negative_slope", 0);
    layer.pass(activation, "threshold", 0);
  } else if (kind == "ThresholdedReLU") {
    activation = {{"type", "relu"}, {"threshold", layer.take("theta", 1)}};
  } else if (kind == "LeakyReLU") {
    activation = {{"type", "leaky_relu"}, {"negative_slope", layer.take("negative_slope", layer.take("alpha", 0.3))}};
  } else if (kind == "ELU") {
    activation["type"] = "elu";
    layer.pass(activation, "alpha", 1);
  } else if (kind == "Softmax") {
    activation["type"] = "softmax";
    if (const Json axis = take_axis(layer, -1); axis != -1) activation["axis"] = axis;
  } else if (kind == "Identity") {
    activation["type"] = "linear";
  }
  return activation.is_null() ? activation : shortened(activation);
}

Json take_activation(KerasObject& layer, const std::string& option) {
  KerasObject activation = layer.part(layer.take(option, "linear"));
  std::string name = activation.kind();
  if (activation.is_class()) {
    if (Json translated = activation_of_layer(activation); !translated.is_null()) {
      finish_activation_layer(activation);
      return translated;
    }
  } else if (name == "hard_sigmoid" && layer.by_keras2()) {
    return {{"type", name}, {"slope", 0.2}};
  } else {
    if (name == "softmax_v2" || name == "log_softmax_v2") name.resize(name.rfind('_'));
    if (const auto kind = activations().find(name)) return activations().spellings()[*kind].front();
  }
  layer.refuse("the activation " + name);
  return "linear";
}

void pass_regularizer(KerasObject& layer, Json& entry, const std::string& option) {
  const Json given = layer.take(option);
  if (given.is_null()) return;
  KerasObject regularizer = layer.part(given);
  const std::string& kind = regularizer.kind();
  if (kind != "L1" && kind != "L2" && kind != "L1L2") return layer.refuse("the regularizer " + kind);
  Json factors;
  regularizer.pass(factors, "l1", 0);
  regularizer.pass(factors, "l2", 0);
  regularizer.finish();
  if (!factors.is_null()) entry[option] = factors;
}

void pass_constraint(KerasObject& layer, Json& entry, const std::string& option) {
  static const std::set<std::string> kKinds{"MaxNorm", "MinMaxNorm", "NonNeg", "UnitNorm"};
  const Json given = layer.take(option);
  if (given.is_null()) return;
  KerasObject constraint = layer.part(given);
  if (!kKinds.contains(constraint.kind())) return layer.refuse("the constraint " + constraint.kind());
  Json translated{{"type", keras_snake_case(constraint.kind())}};
  for (const char* key : {"min_value", "max_value", "rate"}) constraint.pass(translated, key);
  // None means all axes here, and not the default.
  if (constraint.has("axis") && KerasObject(constraint).take("axis").is_null()) constraint.refuse_option("axis", {});
  constraint.pass(translated, "axis", 0);
  constraint.finish();
  entry[option] = shortened(translated);
}

// The weights come from the file, so an initializer matters only to someone who starts afresh. One that tapdbg lacks is
// no reason to refuse a model.
void pass_initializer(KerasObject& layer, Json& entry, const std::string& option, std::string_view usual) {
  static const Json kUsual{{"gain", 1},       {"mean", 0},        {"stddev", 0.05},
                           {"minval", -0.05}, {"maxval", 0.05},   {"value", 0},
                           {"scale", 1},      {"mode", "fan_in"}, {"distribution", "truncated_normal"}};
  KerasObject initializer = layer.part(layer.take(option));
  const std::optional<size_t> kind = initializers().find(initializer.kind());
  if (!kind) return;
  Json translated{{"type", initializers().spellings()[*kind].front()}};
  for (const std::string& key : initializers().option_names(*kind))
    if (const Json value = initializer.take(key); kUsual.contains(key) && !value.is_null() && value != kUsual.at(key))
      translated[key] = value;
  if (shortened(translated) != usual && !fault_in(translated, [](const Setting& it) { initializers().read(it); }))
    entry[option] = shortened(translated);
}

void require_float32(KerasObject& object) {
  const Json dtype = object.take("dtype", "float32");
  const Json name = dtype.is_object() ? object.part(dtype).take("name") : dtype;
  if (name != "float32") object.refuse(fmt::format("the dtype {}; tapdbg computes in float32", name.dump()));
}

}  // namespace tapdbg
