#include "tapdbg/keras/layers.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "tapdbg/base/text.h"
#include "tapdbg/keras/layer_parts.h"
#include "tapdbg/nn/layer.h"

namespace tapdbg {
namespace {

struct WeightKind {
  std::string options;      // How the names of its initializer, regularizer and constraint start.
  std::string initializer;  // Keras's default.
  std::string switch_name;  // The option that can turn it off.
};

const WeightKind& weight_kind(const std::string& name) {
  static const std::map<std::string, WeightKind> kKinds{
      {"kernel", {"kernel", "glorot_uniform"}},
      {"bias", {"bias", "zeros", "use_bias"}},
      {"recurrent_kernel", {"recurrent", "orthogonal"}},
      {"depthwise_kernel", {"depthwise", "glorot_uniform"}},
      {"pointwise_kernel", {"pointwise", "glorot_uniform"}},
      {"gamma", {"gamma", "ones", "scale"}},
      {"beta", {"beta", "zeros", "center"}},
      {"moving_mean", {"moving_mean", "zeros"}},
      {"moving_variance", {"moving_variance", "ones"}},
      {"embeddings", {"embeddings", "random_uniform"}},
      {"alpha", {"alpha", "zeros"}},
      {"scale", {"scale", "ones"}},
  };
  return kKinds.at(name);
}

void add_weight(LayerTranslation& result, const std::string& name, bool learned = true) {
  result.weights.push_back({name, fmt::format("vars/{}", result.weights.size()), name, learned});
}

// Adds the weights of a layer within this one.
void add_part(LayerTranslation& result, std::vector<LayerWeight> weights, std::string_view name,
              std::string_view group) {
  for (LayerWeight& weight : weights) {
    weight.name.insert(0, name);
    weight.path.insert(0, group);
    result.weights.push_back(std::move(weight));
  }
}

void take_weight(KerasObject& layer, LayerTranslation& result, const std::string& name) {
  const WeightKind& kind = weight_kind(name);
  const bool present = result.entry.value(kind.switch_name, Json()) != false;
  Json unused;
  Json& entry = present ? result.entry : unused;
  pass_initializer(layer, entry, kind.options + "_initializer", kind.initializer);
  pass_regularizer(layer, entry, kind.options + "_regularizer");
  pass_constraint(layer, entry, kind.options + "_constraint");
  if (present) add_weight(result, name, !name.starts_with("moving_"));
}

// Moves an option to the entry, unless it has Keras's default.
void pass_layer_option(KerasObject& layer, Json& entry, const std::string& option, const Json& usual) {
  if (option.ends_with("activation") || option == "axis") {
    const Json value = option == "axis" ? take_axis(layer, usual) : take_activation(layer, option);
    if (value != usual) entry[option] = value;
    return;
  }
  layer.pass(entry, option, usual);
  const Json value = entry.value(option, Json());
  if (usual == 1 && value.is_array() && std::count(value.begin(), value.end(), 1) == std::ssize(value))
    entry.erase(option);
}

// What a kind of layer needs beyond the table below.

void convolution(KerasObject& layer, LayerTranslation& result) {
  layer.ignore({"kernel_initializer"});  // Keras 2 saves one for kinds that have no such kernel.
  if (result.entry.at("type").get<std::string>().starts_with("depthwise"))
    result.weights.front().name = result.weights.front().saved_as = "kernel";
}

void batch_normalization(KerasObject& layer, LayerTranslation& result) {
  if (result.entry.value("axis", Json()).is_array()) layer.refuse("BatchNormalization over several axes");
  layer.ignore({"synchronized", "renorm_momentum", "renorm_clipping"});
}

void layer_normalization(KerasObject& layer, LayerTranslation& result) {
  if (result.entry.contains("rms_scaling")) {
    result.entry.erase("scale");  // Both are overruled.
    result.entry["center"] = false;
  }
  take_weight(layer, result, "gamma");
  take_weight(layer, result, "beta");
}

void normalization(KerasObject& layer, LayerTranslation& result) {
  if (const Json axis = take_axis(layer, {}); axis != -1) result.entry["axis"] = axis.empty() ? Json() : axis;
  if (result.entry.contains("mean")) return;
  for (const char* name : {"mean", "variance", "count"}) add_weight(result, name, false);
}

void recurrent(KerasObject& layer, LayerTranslation& result) {
  layer.ignore({"unroll", "use_cudnn", "implementation"});
  add_part(result, std::exchange(result.weights, {}), "", "cell/");
  result.parameters = {"sequences", "initial_state", "mask", "training"};
}

LayerTranslation translate_wrapped(KerasObject& wrapper, const Json& serialized) {
  KerasObject inner = wrapper.part(serialized);
  const bool trainable = inner.take("trainable", true) == true;
  LayerTranslation result = translate_layer(inner, 0);
  if (trainable) return result;
  if (!result.weights.empty()) result.entry["trainable"] = false;
  for (LayerWeight& weight : result.weights) weight.learned = false;
  return result;
}

void bidirectional(KerasObject& layer, LayerTranslation& result) {
  if (const Json mode = layer.take("merge_mode"); mode != "concat") result.entry["merge_mode"] = mode;
  LayerTranslation forward = translate_wrapped(layer, layer.take("layer"));
  const Json given = layer.take("backward_layer");
  LayerTranslation backward = given.is_null() ? forward : translate_wrapped(layer, given);
  for (Json* entry : {&forward.entry, &backward.entry}) entry->erase("zero_output_for_mask");  // The wrapper sets it.
  result.entry["layer"] = forward.entry;
  // As a rule the backward layer is the forward one, turned round.
  Json turned = backward.entry;
  if (!given.is_null() && (turned.erase("go_backwards") == 0 || turned != forward.entry))
    result.entry["backward_layer"] = backward.entry;
  add_part(result, forward.weights, "forward.", "forward_layer/");
  add_part(result, backward.weights, "backward.", "backward_layer/");
  result.parameters = forward.parameters;
}

void time_distributed(KerasObject& layer, LayerTranslation& result) {
  LayerTranslation inner = translate_wrapped(layer, layer.take("layer"));
  inner.entry.erase("activity_regularizer");  // Keras never applies it.
  result.entry["layer"] = inner.entry;
  add_part(result, inner.weights, "", "layer/");
}

void multi_head_attention(KerasObject& layer, LayerTranslation& result) {
  layer.ignore({"query_shape", "key_shape", "value_shape", "flash_attention"});
  Json& entry = result.entry;
  if (entry.value("value_dim", Json()) == entry.value("key_dim", Json())) entry.erase("value_dim");
  const std::vector<LayerWeight> dense = std::exchange(result.weights, {});
  add_part(result, dense, "query.", "query_dense/");
  add_part(result, dense, "key.", "key_dense/");
  if (entry.contains("use_gate")) add_part(result, dense, "gate.", "gate_dense/");
  add_part(result, dense, "value.", "value_dense/");
  add_part(result, dense, "attention_output.", "output_dense/");
  result.input_parameters = 3;
  result.parameters = split_at(layer.by_keras2() ? "query value key attention_mask"
                                                 : "query value key query_mask value_mask key_mask attention_mask",
                               ' ');
  result.parameters.insert(result.parameters.end(), {"return_attention_scores", "training", "use_causal_mask"});
}

void attention(KerasObject& layer, LayerTranslation& result) {
  const bool additive = layer.kind() == "AdditiveAttention";
  if (!layer.has("use_scale")) layer.refuse("a class of your own named " + layer.kind());
  layer.pass(result.entry, "use_scale", additive);
  if (layer.take("causal") == true) result.entry["use_causal_mask"] = true;  // Keras 2.9 and before.
  if (result.entry.value("use_scale", Json(additive)) == true) add_weight(result, "scale");
  if (result.entry.value("score_mode", Json()) == "concat") add_weight(result, "concat_score_weight");
  result.parameters = {"inputs", "mask", "training", "return_attention_scores", "use_causal_mask"};
}

void einsum_dense(KerasObject& layer, LayerTranslation& result) {
  take_weight(layer, result, "kernel");
  LayerTranslation without_bias;
  take_weight(layer, result.entry.contains("bias_axes") ? result : without_bias, "bias");
}

void activity_regularization(KerasObject& layer, LayerTranslation& result) {
  Json factors = Json::object();
  for (const char* option : {"l1", "l2"}) layer.pass(factors, option, 0);
  result.entry = {{"type", "activation"}, {"activation", "linear"}, {"activity_regularizer", factors}};
}

// Three layers that keras.applications defines.
void layer_scale(KerasObject& layer, LayerTranslation& result) {
  result.entry = {{"type", "einsum_dense"},
                  {"equation", "...c,c->...c"},
                  {"output_shape", layer.take("projection_dim")},
                  {"kernel_initializer", {{"type", "constant"}, {"value", layer.take("init_values")}}}};
  result.weights = {{"kernel", "vars/0", ""}};
}

void stochastic_depth(KerasObject& layer, LayerTranslation& result) {
  result.entry = {{"type", "dropout"}, {"rate", layer.take("drop_path_rate")}};
}

void scaled_sum(KerasObject& layer, LayerTranslation& result) {
  result.entry = {{"type", "lambda"}, {"expr", "{} + {} * " + literal(layer.take("scale"))}};
}

struct LayerKind {
  std::string classes;  // A # stands for 1, 2 and 3.
  std::string options;  // With Keras's defaults, as the inside of a JSON object.
  std::string weights;
  void (*rest)(KerasObject&, LayerTranslation&) = nullptr;
};

std::vector<LayerKind> list_layer_kinds() {
  const std::string format = R"("data_format":"channels_last")";
  const std::string window = R"("kernel_size":null,"strides":1,"padding":"valid","dilation_rate":1,"groups":1,)"
                             R"("depth_multiplier":1,"output_padding":null,"activation":"linear","use_bias":true,)";
  const std::string conv = R"("filters":null,)" + window + format;
  const std::string affine = R"("axis":-1,"epsilon":0.001,"center":true,"scale":true)";
  const std::string rnn = R"("units":null,"activation":"tanh","use_bias":true,"dropout":0,"recurrent_dropout":0,)"
                          R"("return_sequences":false,"return_state":false,"go_backwards":false,"stateful":false,)"
                          R"("zero_output_for_mask":false)";
  const std::string gated = rnn + R"(,"recurrent_activation":"sigmoid",)";
  return {
      {"Dense", R"("units":null,"activation":"linear","use_bias":true)", "kernel bias"},
      {"EinsumDense", R"("equation":null,"output_shape":null,"activation":"linear","bias_axes":null)", "",
       einsum_dense},
      {"Embedding", R"("input_dim":null,"output_dim":null,"mask_zero":false)", "embeddings"},
      {"PReLU", R"("shared_axes":null)", "alpha"},
      {"Conv#D Conv#DTranspose", conv, "kernel bias"},
      {"DepthwiseConv#D", conv, "depthwise_kernel bias", convolution},
      {"SeparableConv#D", conv, "depthwise_kernel pointwise_kernel bias", convolution},
      {"MaxPooling#D AveragePooling#D", R"("pool_size":null,"strides":null,"padding":"valid",)" + format},
      {"GlobalMaxPooling#D GlobalAveragePooling#D", R"("keepdims":false,)" + format},
      {"AdaptiveMaxPooling#D AdaptiveAveragePooling#D", R"("output_size":null,)" + format},
      {"CenterCrop", R"("height":null,"width":null,)" + format},
      {"UpSampling#D", R"("size":null,"interpolation":"nearest",)" + format},
      {"Resizing", R"("height":null,"width":null,"interpolation":"bilinear","crop_to_aspect_ratio":false,)"
                   R"("pad_to_aspect_ratio":false,"fill_mode":"constant","fill_value":0,"antialias":false,)" +
                       format},
      {"ZeroPadding#D", R"("padding":null,)" + format},
      {"Cropping#D", R"("cropping":null,)" + format},
      {"Flatten", format},
      {"Reshape", R"("target_shape":null)"},
      {"Permute", R"("dims":null)"},
      {"RepeatVector", R"("n":null)"},
      {"Rescaling", R"("scale":null,"offset":0)"},
      {"Masking", R"("mask_value":0)"},
      {"Dropout AlphaDropout GaussianDropout SpatialDropout#D",
       R"("rate":null,"noise_shape":null,"seed":null,)" + format},
      {"GaussianNoise", R"("stddev":null,"seed":null)"},
      {"BatchNormalization", R"("momentum":0.99,)" + affine, "gamma beta moving_mean moving_variance",
       batch_normalization},
      {"LayerNormalization", affine + R"(,"rms_scaling":false)", "", layer_normalization},
      {"GroupNormalization", R"("groups":null,)" + affine, "gamma beta"},
      {"RMSNormalization", R"("axis":-1,"epsilon":1e-6)", "scale"},
      {"UnitNormalization", R"("axis":-1)"},
      {"Normalization", R"("mean":null,"variance":null,"invert":false)", "", normalization},
      {"SimpleRNN", rnn, "kernel recurrent_kernel bias", recurrent},
      {"LSTM", gated + R"("unit_forget_bias":true)", "kernel recurrent_kernel bias", recurrent},
      {"GRU", gated + R"("reset_after":true)", "kernel recurrent_kernel bias", recurrent},
      {"Bidirectional", "", "", bidirectional},
      {"TimeDistributed", "", "", time_distributed},
      {"MultiHeadAttention",
       R"("num_heads":null,"key_dim":null,"value_dim":null,"dropout":0,"use_bias":true,)"
       R"("output_shape":null,"attention_axes":null,"use_gate":false,"sliding_window":null)",
       "kernel bias", multi_head_attention},
      {"GroupQueryAttention",
       R"("head_dim":null,"num_query_heads":null,"num_key_value_heads":null,"dropout":0,)"
       R"("use_bias":true,"use_gate":false,"sliding_window":null)",
       "kernel bias", multi_head_attention},
      {"Attention AdditiveAttention", R"("score_mode":"dot","dropout":0)", "", attention},
      {"Add Subtract Multiply Average Maximum Minimum"},
      {"Concatenate", R"("axis":-1)"},
      {"Dot", R"("axes":null,"normalize":false)"},
      {"ActivityRegularization", "", "", activity_regularization},
      {"Softmax", R"("axis":-1)"},
      {"LayerScale", "", "", layer_scale},
      {"StochasticDepth", "", "", stochastic_depth},
      {"CustomScaleLayer", "", "", scaled_sum},
  };
}

const LayerKind* find_layer_kind(std::string name) {
  static const std::vector<LayerKind> kKinds = list_layer_kinds();
  if (const size_t digit = name.find_first_of("123"); digit != std::string::npos) name[digit] = '#';
  const auto found = std::ranges::find_if(
      kKinds, [&](const LayerKind& kind) { return std::ranges::count(split_at(kind.classes, ' '), name) > 0; });
  return found == kKinds.end() ? nullptr : &*found;
}

// RNN(LSTMCell(...)) is an LSTM. Null for any other cell.
Json with_cell_merged(KerasObject& layer) {
  KerasObject cell = layer.part(layer.take("cell"));
  const std::string& kind = cell.kind();
  if (kind != "LSTMCell" && kind != "GRUCell" && kind != "SimpleRNNCell") return {};
  require_float32(cell);
  cell.ignore({"name", "trainable"});
  Json options = Json::object();
  for (KerasObject* source : {&layer, &cell})
    for (const std::string& option : source->options()) options[option] = source->take(option);
  return {{"class_name", kind.substr(0, kind.rfind("Cell"))}, {"config", options}};
}

void translate_by_table(KerasObject& layer, const LayerKind& kind, LayerTranslation& result) {
  Json& entry = result.entry;
  const auto known = layers().find(layer.kind());
  entry["type"] = known ? layers().spellings()[*known].front() : layer.kind();
  const bool before_reset_after = layer.kind() == "GRU" && !layer.has("reset_after");
  const Json options = Json::parse("{" + kind.options + "}");
  for (const auto& [option, usual] : options.items())
    if (layer.has(option)) pass_layer_option(layer, entry, option, usual);
  if (before_reset_after) entry["reset_after"] = false;
  for (const std::string& weight : split_at(kind.weights, ' '))
    if (!weight.empty()) take_weight(layer, result, weight);
  if (kind.rest != nullptr) kind.rest(layer, result);
}

}  // namespace

LayerTranslation translate_layer(KerasObject& layer, size_t input_rank) {
  LayerTranslation result;
  Json& entry = result.entry;
  if (const Json merged = layer.kind() == "RNN" ? with_cell_merged(layer) : Json(); !merged.is_null()) {
    KerasObject whole = layer.part(merged);
    return translate_layer(whole, input_rank);
  }
  if (const LayerKind* kind = find_layer_kind(layer.kind())) {
    translate_by_table(layer, *kind, result);
  } else if (const Json activation = activation_of_layer(layer); !activation.is_null()) {
    entry = {{"type", "activation"}, {"activation", activation}};
  }
  if (entry.empty() || !layers().find(entry.at("type").get<std::string>())) {
    layer.refuse(layer.kind());
    return {{{"type", "lambda"}}};
  }
  if (layer.kind() == "StochasticDepth") {
    entry["noise_shape"] = Json::array_t(input_rank > 0 ? input_rank : 4, 1);
    entry["noise_shape"][0] = nullptr;
  }
  if (layer.kind() == "Softmax") result.parameters = {"inputs", "mask"};
  pass_regularizer(layer, entry, "activity_regularizer");
  if (!layer_has_option(entry.at("type"), "seed")) entry.erase("seed");
  for (const auto& [option, value] : entry.items())
    if (option != "type" && !layer_has_option(entry.at("type"), option)) layer.refuse_option(option, value);
  require_float32(layer);
  // The run's seed decides the draws, and the model's input has the shape.
  layer.ignore({"name", "seed", "autocast", "batch_input_shape", "batch_shape", "input_shape", "input_length"});
  layer.finish();
  return result;
}

bool is_merge(const std::string& type) {
  constexpr std::array kMerges{"add", "subtract", "multiply", "average", "maximum", "minimum", "concatenate"};
  return std::ranges::find(kMerges, type) != kMerges.end();
}

bool layer_has_option(const std::string& type, const std::string& option) {
  const std::optional<size_t> kind = layers().find(type);
  return kind && std::ranges::count(layers().option_names(*kind), option) > 0;
}

}  // namespace tapdbg
