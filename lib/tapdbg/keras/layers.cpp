#include "tapdbg/keras/layers.h"

#include <fmt/core.h>

#include <map>
#include <set>

namespace tapdbg {
namespace {

// "relu" is short for {"type": "relu"}.
Json shortened(const Json& typed) { return typed.size() == 1 ? typed.at("type") : typed; }

// Keras 2 makes a list of a single axis.
Json single_axis(const Json& axis) { return axis.is_array() && axis.size() == 1 ? axis.at(0) : axis; }

// The activation that an activation layer applies, or null for any other layer.
Json activation_of_layer(KerasObject& layer) {
  const std::string& kind = layer.kind();
  Json activation;
  if (kind == "ReLU") {
    activation["type"] = "relu";
    layer.pass(activation, "max_value");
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
    if (const Json axis = single_axis(layer.take("axis", -1)); axis != -1) activation["axis"] = axis;
  } else if (kind == "Identity") {
    activation["type"] = "linear";
  }
  return activation.is_null() ? activation : shortened(activation);
}

Json take_activation(KerasObject& layer) {
  static const std::set<std::string> kSame{"linear",   "relu",        "leaky_relu", "elu",        "selu",
                                           "gelu",     "silu",        "sigmoid",    "tanh",       "softplus",
                                           "softsign", "exponential", "softmax",    "log_softmax"};
  KerasObject activation = layer.part(layer.take("activation", "linear"));
  const std::string& kind = activation.kind();
  if (kSame.contains(kind)) return kind;
  if (kind == "swish") return "silu";
  if (kind == "softmax_v2" || kind == "log_softmax_v2") return kind.substr(0, kind.rfind('_'));
  if (kind == "relu6") return {{"type", "relu"}, {"max_value", 6}};
  Json translated = kind == "Activation" ? take_activation(activation) : activation_of_layer(activation);
  if (translated.is_null()) layer.refuse("the activation " + kind);
  return translated;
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
  constraint.pass(translated, "axis", 0);
  constraint.finish();
  entry[option] = shortened(translated);
}

// The weights come from the file, so an initializer matters only to someone who starts afresh. One that tapdbg lacks is
// no reason to refuse a model.
void pass_initializer(KerasObject& layer, Json& entry, const std::string& option, std::string_view usual) {
  static const std::set<std::string> kKinds{
      "Zeros",        "Ones",          "Constant", "RandomNormal", "RandomUniform", "TruncatedNormal", "Orthogonal",
      "GlorotNormal", "GlorotUniform", "HeNormal", "HeUniform",    "LecunNormal",   "LecunUniform"};
  KerasObject initializer = layer.part(layer.take(option));
  if (!kKinds.contains(initializer.kind())) return;
  Json translated{{"type", keras_snake_case(initializer.kind())}};
  for (const auto& [key, plain] : std::map<std::string, double>{
           {"gain", 1}, {"mean", 0}, {"stddev", 0.05}, {"minval", -0.05}, {"maxval", 0.05}, {"value", 0}})
    if (const Json value = initializer.take(key); value.is_number() && value != plain) translated[key] = value;
  if (shortened(translated) != usual) entry[option] = shortened(translated);
}

void add_weight(KerasObject& layer, LayerTranslation& result, const std::string& weight, std::string_view initializer,
                bool present = true) {
  Json unused;
  Json& entry = present ? result.entry : unused;
  pass_initializer(layer, entry, weight + "_initializer", initializer);
  pass_regularizer(layer, entry, weight + "_regularizer");
  pass_constraint(layer, entry, weight + "_constraint");
  if (present) result.weights.push_back(weight);
}

void translate_dense(KerasObject& layer, LayerTranslation& result) {
  layer.pass(result.entry, "units");
  if (const Json activation = take_activation(layer); activation != "linear") result.entry["activation"] = activation;
  layer.pass(result.entry, "use_bias", true);
  add_weight(layer, result, "kernel", "glorot_uniform");
  add_weight(layer, result, "bias", "zeros", !result.entry.contains("use_bias"));
}

void translate_gamma_and_beta(KerasObject& layer, LayerTranslation& result) {
  Json& entry = result.entry;
  if (const Json axis = single_axis(layer.take("axis", -1)); axis != -1) entry["axis"] = axis;
  layer.pass(entry, "epsilon", 0.001);
  layer.pass(entry, "center", true);
  layer.pass(entry, "scale", true);
  layer.pass(entry, "rms_scaling", false);
  const bool rms = entry.contains("rms_scaling");
  add_weight(layer, result, "gamma", "ones", !entry.contains("scale") || rms);
  add_weight(layer, result, "beta", "zeros", !entry.contains("center") && !rms);
}

void translate_batch_normalization(KerasObject& layer, LayerTranslation& result) {
  layer.pass(result.entry, "momentum", 0.99);
  translate_gamma_and_beta(layer, result);
  if (result.entry.value("axis", Json()).is_array()) layer.refuse("BatchNormalization over several axes");
  add_weight(layer, result, "moving_mean", "zeros");
  add_weight(layer, result, "moving_variance", "ones");
  layer.ignore({"synchronized", "renorm_momentum", "renorm_clipping"});
}

void translate_normalization(KerasObject& layer, LayerTranslation& result) {
  const Json axis = single_axis(layer.take("axis"));
  if (axis != -1) result.entry["axis"] = axis.empty() ? Json() : axis;
  layer.pass(result.entry, "mean");
  layer.pass(result.entry, "variance");
  layer.pass(result.entry, "invert", false);
  if (!result.entry.contains("mean")) result.weights = {"mean", "variance", "count"};
}

void translate_embedding(KerasObject& layer, LayerTranslation& result) {
  layer.pass(result.entry, "input_dim");
  layer.pass(result.entry, "output_dim");
  add_weight(layer, result, "embeddings", "random_uniform");
  result.makes_mask = layer.take("mask_zero") == true;
  layer.ignore({"input_length"});
}

void translate_prelu(KerasObject& layer, LayerTranslation& result) {
  result.entry["type"] = "prelu";
  layer.pass(result.entry, "shared_axes");
  add_weight(layer, result, "alpha", "zeros");
}

void translate_dropout(KerasObject& layer, LayerTranslation& result) {
  for (const char* option : {"rate", "noise_shape", "seed"}) layer.pass(result.entry, option);
}

void translate_flatten(KerasObject& layer, LayerTranslation&) {
  if (layer.take("data_format") == "channels_first") layer.refuse("Flatten with data_format=\"channels_first\"");
}

void translate_rescaling(KerasObject& layer, LayerTranslation& result) {
  const Json offset = layer.take("offset", 0);
  const std::string scaled = "input * " + literal(layer.take("scale"));
  result.entry = {{"type", "lambda"}, {"expr", offset == 0 ? scaled : scaled + " + " + literal(offset)}};
}

bool translate_single_input(KerasObject& layer, LayerTranslation& result) {
  using Translate = void (*)(KerasObject&, LayerTranslation&);
  static const std::map<std::string, Translate> kLayers{
      {"Activation", [](KerasObject& l, LayerTranslation& r) { r.entry["activation"] = take_activation(l); }},
      {"BatchNormalization", translate_batch_normalization},
      {"Dense", translate_dense},
      {"Dropout", translate_dropout},
      {"Embedding", translate_embedding},
      {"Flatten", translate_flatten},
      {"LayerNormalization", translate_gamma_and_beta},
      {"Normalization", translate_normalization},
      {"PReLU", translate_prelu},
      {"Rescaling", translate_rescaling},
      {"Reshape", [](KerasObject& l, LayerTranslation& r) { l.pass(r.entry, "target_shape"); }},
  };
  if (const auto found = kLayers.find(layer.kind()); found != kLayers.end()) {
    result.entry["type"] = keras_snake_case(layer.kind());
    found->second(layer, result);
  } else if (const Json activation = activation_of_layer(layer); !activation.is_null()) {
    result.entry = {{"type", "activation"}, {"activation", activation}};
  } else {
    return false;
  }
  pass_regularizer(layer, result.entry, "activity_regularizer");
  return true;
}

bool translate_merge(KerasObject& layer, LayerTranslation& result, bool is_operator) {
  static const std::map<std::string, std::string> kSigns{
      {"Add", " + "}, {"Subtract", " - "}, {"Multiply", " * "}, {"TrueDivide", " / "}, {"Divide", " / "}};
  if (layer.kind() == "Concatenate") {
    result = {.between = ", ",
              .before = "concatenate([",
              .after = fmt::format("], axis={})", literal(layer.take("axis", -1)))};
  } else if (layer.kind() == "Average" && !is_operator) {
    result = {.between = " + ", .before = "(", .after = ")", .averages = true, .aligns_ranks = true};
  } else if (kSigns.contains(layer.kind())) {
    result = {.between = kSigns.at(layer.kind()), .aligns_ranks = !is_operator};
  }
  return !result.between.empty();
}

void require_float32(KerasObject& layer) {
  const Json dtype = layer.take("dtype", "float32");
  const Json name = dtype.is_object() ? layer.part(dtype).take("name") : dtype;
  if (name != "float32") layer.refuse(fmt::format("the dtype {}; tapdbg computes in float32", name.dump()));
}

}  // namespace

LayerTranslation translate_layer(KerasObject& layer, bool is_operator) {
  LayerTranslation result;
  if (translate_merge(layer, result, is_operator) || (!is_operator && translate_single_input(layer, result))) {
    require_float32(layer);
    layer.ignore({"name", "batch_input_shape", "batch_shape", "input_shape", "autocast"});
    layer.finish();
  } else {
    layer.refuse(is_operator ? "the operation " + layer.kind() : layer.kind());
  }
  return result;
}

bool is_learned(std::string_view weight) {
  return !weight.starts_with("moving_") && weight != "mean" && weight != "variance" && weight != "count";
}

}  // namespace tapdbg
