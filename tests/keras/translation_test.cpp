#include <catch2/catch.hpp>
#include <cmath>

#include "tapdbg/base/error.h"
#include "tapdbg/keras/losses.h"
#include "tapdbg/keras/weights.h"

namespace tapdbg {
namespace {

Json saved_layer(const std::string& kind, const std::string& options) {
  return {{"module", "keras.layers"}, {"class_name", kind}, {"config", parse_keras_json("{" + options + "}", "test")}};
}

LayerTranslation translated(const Json& serialized, Remarks& remarks) {
  KerasObject object(serialized, "it", remarks);
  return translate_layer(object, 0);
}

std::vector<std::string> refusals_of(const Json& serialized) {
  Remarks remarks;
  translated(serialized, remarks);
  return remarks.unsupported;
}

// The expression for a call of a function of keras.ops on the tensor `a`.
std::string called(const std::string& kind, const std::string& options, const std::string& further) {
  Remarks remarks;
  KerasObject object(saved_layer(kind, options), "it", remarks);
  CallArgument call = read_call(parse_keras_json(R"({"args": [["a", 0, 0])" + further + "]}", "test"));
  call.leaves().front()->operand.text = "a";
  const std::string expression = operation_expression(translate_operation(object), call, object);
  return remarks.unsupported.empty() ? expression : remarks.unsupported.front();
}

std::vector<Tensor> zeros_of(const std::vector<Shape>& shapes) {
  std::vector<Tensor> tensors;
  tensors.reserve(shapes.size());
  for (const Shape& shape : shapes) tensors.emplace_back(shape);
  return tensors;
}

TEST_CASE("Python's infinities are read, but not within text") {
  const Json value = parse_keras_json(R"([Infinity, -Infinity, NaN, "NaN \" Infinity\\", Infinity])", "test");
  CHECK(literal(value[0]) + literal(value[1]) + literal(value[4]) == "inf-infinf");
  CHECK(std::isnan(value[2].get<double>()));
  CHECK(value[3] == R"(NaN " Infinity\)");
}

TEST_CASE("options with Keras's defaults are left out") {
  Remarks remarks;
  const Json conv = saved_layer("SeparableConv2D", R"("filters": 4, "kernel_size": [3, 3], "strides": [1, 1],
      "padding": "same", "dilation_rate": [1, 2], "use_bias": false, "activation": "swish")");
  const LayerTranslation layer = translated(conv, remarks);
  CHECK(layer.entry == Json::parse(R"({"type": "separable_conv2d", "filters": 4, "kernel_size": [3, 3],
      "padding": "same", "dilation_rate": [1, 2], "activation": "silu", "use_bias": false})"));
  REQUIRE(layer.weights.size() == 2);
  CHECK(layer.weights[1].name == "pointwise_kernel");
  CHECK(remarks.unsupported.empty());
}

TEST_CASE("the weights of a wrapped layer have the part in their names and paths") {
  Json wrapper = saved_layer("Bidirectional", R"("merge_mode": "sum")");
  wrapper["config"]["layer"] = saved_layer("GRU", R"("units": 2, "reset_after": true)");
  wrapper["config"]["backward_layer"] = saved_layer("LSTM", R"("units": 2, "go_backwards": true, "trainable": false)");
  Remarks remarks;
  const std::vector<LayerWeight> weights = translated(wrapper, remarks).weights;
  REQUIRE(weights.size() == 6);
  CHECK(weights[4].name == "backward.recurrent_kernel");
  CHECK(weights[4].path == "backward_layer/cell/vars/1");
  CHECK((weights[2].learned && !weights[3].learned));
}

TEST_CASE("a key that nothing uses is refused, however deep it lies") {
  using Lines = std::vector<std::string>;
  Json dense = saved_layer("Dense", R"("units": 2)");
  dense["config"]["activation"] = saved_layer("ReLU", R"("activity_regularizer": "l2")");
  CHECK(refusals_of(dense) == Lines{R"(it: ReLU with activity_regularizer="l2")"});
  Json wrapper = saved_layer("TimeDistributed", "");
  wrapper["config"]["layer"] = saved_layer("Dense", R"("units": 2, "lora_rank": 1)");
  CHECK(refusals_of(wrapper) == Lines{"it: Dense with lora_rank=1"});
  Json masking = saved_layer("Masking", R"("mask_value": NaN)");
  masking["quantized"] = true;
  CHECK(refusals_of(masking) ==
        Lines{R"(it: the key "quantized" beside its config)", "it: Masking with mask_value=nan"});
}

TEST_CASE("an operation keeps its arguments whole") {
  CHECK(called("Subtract", "", R"(, {"class_name": "__numpy__", "config": {"value": [1, 2.5]}})") == "a - [1, 2.5]");
  CHECK(called("Mean", R"("axis": [1, -1], "keepdims": true)", "") == "mean(a, axis=[1, -1], keepdims=True)");
  CHECK(called("GetItem", "", R"(, [{"class_name": "__ellipsis__"}, null, -1,
      {"class_name": "__slice__", "config": {"start": 1, "stop": null, "step": 2}}])") == "a[..., None, -1, 1::2]");
  CHECK(called("Mean", R"("flavour": 2)", "") == "it: the operation mean with the argument 'flavour'");
  CHECK_THROWS_AS(called("Cast", R"json("dtype": "\") + f(\"")json", ""), InputError);
}

TEST_CASE("arguments of compile() go to their outputs by name, by position or to all") {
  using Lists = std::vector<std::vector<Json>>;
  const std::vector<ModelEnd> outputs{{"price", "price"}, {"kind", "kind"}};
  const auto spread = [&](const char* text) { return by_output(Json::parse(text), outputs); };
  const std::vector<Json> none;
  const std::vector<Json> mse(1, "mse");
  CHECK(spread(R"({"kind": "mse"})") == Lists{none, mse});
  CHECK(spread(R"([["mse"], null])") == Lists{mse, none});
  CHECK(spread(R"("mse")") == Lists{mse, mse});
  CHECK(spread("[1, 2, 3]").empty());
}

TEST_CASE("the slots of a scalar weight are told from the optimizer's own scalars") {
  std::vector<ImportedWeight> weights;
  weights.push_back({"a.scale", Tensor(Shape()), true});
  weights.push_back({"b.bias", Tensor(Shape{3}), true});
  OptimizerTranslation adam{Json::parse(R"({"type": "adam"})")};
  adam.runs.push_back({"m", "v"});
  OptimizerState state{5, zeros_of({{}, {}, {}, {3}, {3}, {}})};
  state.tensors[1].floats()[0] = 7;
  const NamedTensors slots = name_slots(std::move(state), adam, weights).value_or(NamedTensors());
  REQUIRE(slots.size() == 4);
  CHECK(slots[0].first == "a.scale.m");
  CHECK(slots[0].second.view().at(0) == 7);
  CHECK(!name_slots({5, zeros_of({{}, {3}, {3}})}, adam, weights));
}

}  // namespace
}  // namespace tapdbg
