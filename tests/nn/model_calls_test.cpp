#include "tapdbg/nn/model_calls.h"

#include <algorithm>
#include <catch2/catch.hpp>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"

namespace tapdbg {
namespace {

using Numbers = std::vector<float>;

// One call of a model on given numbers.
struct Called {
  Called(const std::string& layer_list, const Shape& shape, const Numbers& numbers)
      : model(read_model("", Setting::parse(layer_list, "model"))),
        step(variables, {Phase::train, shape[0]}, 0, std::make_shared<Tensor>(Shape{}, DType::int64)),
        calls(step),
        output(calls.call(model, {constant(step.graph, Tensor(shape, numbers))}, "", true)[0]) {
    variables.initialize();
  }

  std::vector<std::string> weight_names() {
    std::vector<std::string> names;
    for (const Weight* weight : calls.weights().of_models({""})) names.push_back(weight->names[0].text);
    return names;
  }

  Model model;
  Variables variables;
  StepGraph step;
  ModelCalls calls;
  Masked output;
};

Numbers numbers_of(Expr value) {
  Tensor tensor = evaluate(to_float(value));
  return {tensor.floats().begin(), tensor.floats().end()};
}

TEST_CASE("A shared layer has one set of weights, and its gradient sums over the calls") {
  Called called(R"([{"type": "dense", "units": 1, "use_bias": false, "name": "twice",
                     "kernel_initializer": {"type": "constant", "value": 3}},
                    {"type": "shared", "layer": "twice"}])",
                {1, 1}, {2});
  CHECK(called.weight_names() == std::vector<std::string>{"twice.kernel"});
  CHECK(numbers_of(called.output.value) == Numbers{18});
  CHECK(numbers_of(Gradients(called.output.value).of(called.step.names.find("twice.kernel"))) == Numbers{12});
}

TEST_CASE("A part's weights and values are named through the layer around it") {
  Called called(R"([{"type": "time_distributed", "name": "each", "layer": {"type": "model", "layers": [
                             {"type": "dense", "units": 4, "use_bias": false, "name": "inner"}]}},
                          {"type": "bidirectional", "name": "both", "trainable": false,
                           "layer": {"type": "gru", "units": 5}}])",
                {2, 3, 1}, Numbers(6, 1));
  CHECK(called.weight_names() == std::vector<std::string>{"each.inner.kernel"});
  CHECK(called.step.names.find("each.inner.pre").shape() == Shape{2, 3, 4});
  CHECK(called.step.names.find("layer2.backward.h").shape() == Shape{2, 3, 5});
  CHECK(called.step.names.find("both.forward.bias").shape() == Shape{2, 15});
}

TEST_CASE("A mask goes with a name, but not with an expression") {
  const auto mask_after = [](const std::string& layer) {
    Called called(R"([{"type": "masking", "name": "padded"}, "flatten", )" + layer + "]", {1, 3, 1}, {1, 0, 2});
    return called.output.mask ? numbers_of(called.output.mask) : Numbers();
  };
  CHECK(mask_after(R"("identity")").empty());
  CHECK(mask_after(R"({"type": "identity", "input": "padded"})") == Numbers{1, 0, 1});
  CHECK(mask_after(R"({"type": "identity", "input": "padded * 2"})").empty());
  CHECK(mask_after(R"({"type": "identity", "input": "padded", "mask": false})").empty());
  CHECK(mask_after(R"({"type": "lambda", "expr": "x", "output_mask": "input > 1"})") == Numbers{0, 0, 1});
}

TEST_CASE("A recurrent kernel's gradient is one product, however long the sequence") {
  Called called(R"([{"type": "lstm", "units": 2}])", {3, 7, 1}, Numbers(21, 1));
  const Expr gradient = Gradients(called.output.value).of(called.step.names.find("layer1.recurrent_kernel"));
  REQUIRE(gradient->op->family() == Op::Family::matrix_product);
  CHECK(gradient->inputs[0].shape() == Shape{21, 2});
}

TEST_CASE("An initializer's fans count the window of a kernel, or the axes that it is told") {
  const auto named = [](const std::string& name) { return initializers().read(Setting::parse('"' + name + '"', "")); };
  const auto largest = [](Tensor values) { return std::ranges::max(values.floats()); };
  CHECK(largest(named("he_uniform")({3, 3, 8, 50}, 0, "")) == Approx(std::sqrt(6.0 / 72)).epsilon(0.01));
  CHECK(largest(named("glorot_uniform")({3, 3, 8, 50}, 0, "")) == Approx(std::sqrt(6.0 / (72 + 450))).epsilon(0.01));
  CHECK(largest(with_input_axes(named("he_uniform"), {2})({10, 20, 30}, 0, "")) ==
        Approx(std::sqrt(6.0 / 30)).epsilon(0.01));
}

}  // namespace
}  // namespace tapdbg
