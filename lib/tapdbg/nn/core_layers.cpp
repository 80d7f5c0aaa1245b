#include "tapdbg/graph/arrays.h"
#include "tapdbg/nn/activations.h"
#include "tapdbg/nn/axes.h"
#include "tapdbg/nn/image_options.h"
#include "tapdbg/nn/layer.h"

namespace tapdbg {
namespace {

LayerFunction read_dense(Options& options) {
  const int64_t units = options.integer("units", std::nullopt, 1);
  const Activation activation = activations().read(options, "activation", "linear");
  const bool use_bias = options.flag("use_bias", true);
  const WeightOptions kernel(options, "kernel", "glorot_uniform");
  const WeightOptions bias(options, "bias", "zeros");
  return [=](LayerCall& call) {
    const Expr x = call.input();
    if (x.rank() < 2)
      throw InputError("a dense layer needs an input of two axes or more, not {}; put a flatten layer before it",
                       to_string(x.shape()));
    const Expr product = matmul(x, call.weight(kernel, {x.shape().back(), units}));
    return Masked(activate(call, activation, use_bias ? product + call.weight(bias, {units}) : product), call.mask());
  };
}

LayerFunction read_activation_layer(Options& options) {
  const Activation activation =
      activations().read(options.required("activation", activations().reference(), R"("relu")"));
  return [=](LayerCall& call) { return Masked(activate(call, activation, call.input()), call.mask()); };
}

// A leaky relu that learns its slope, one for each element of a sample.
LayerFunction read_prelu(Options& options) {
  const WeightOptions alpha(options, "alpha", "zeros");
  const Axes shared = read_integer_list(options, "shared_axes", 1, kMaxRank);
  return [=](LayerCall& call) {
    const Expr x = call.input();
    if (x.rank() == 0) throw InputError("the input has no batch axis");
    Shape shape(x.shape().begin() + 1, x.shape().end());
    for (const int64_t axis : checked_axes(shared, x.shape())) shape[axis - 1] = 1;
    const Expr below = relu(-x);
    const Expr negative = call.weight(alpha, shape) * below;
    return Masked(relu(x) - negative, call.mask());
  };
}

// Keras's Softmax layer. Unlike the activation, it leaves out what a mask hides; that mask broadcasts from the right.
LayerFunction read_softmax_layer(Options& options) {
  const Activation softmax = activations().read(Setting::parse(
      fmt::format(R"({{"type":"softmax","axis":{}}})", to_string(read_axes(options, -1))), options.key()));
  return [=](LayerCall& call) {
    const auto [x, mask] = call.only_input();
    if (!mask) return Masked(activate(call, softmax, x));
    const Expr kept = broadcast_to(mask, x.shape());
    return Masked(where(kept, activate(call, softmax, where(kept, x, -1e9)), 0), mask);
  };
}

LayerFunction read_identity(Options& options) {
  return [keep_logits = options.flag("keep_logits", true)](LayerCall& call) {
    return Masked(keep_logits ? call.input() : without_logits(call.input()), call.mask());
  };
}

// Masks the time steps in which every feature has one value.
LayerFunction read_masking(Options& options) {
  return [padding = options.number("mask_value", 0)](LayerCall& call) {
    const Expr x = call.input();
    if (x.rank() < 2) throw InputError("needs an input of two axes or more, not {}", to_string(x.shape()));
    const Expr mask = to_bool(reduce(Reduction::max, not_equal(x, padding), {-1}));
    return Masked(where(spread_mask(mask, x), x, 0), mask);
  };
}

LayerFunction read_embedding(Options& options) {
  const int64_t entries = options.integer("input_dim", std::nullopt, 1);
  const int64_t width = options.integer("output_dim", std::nullopt, 1);
  const WeightOptions table(options, "embeddings", "random_uniform");
  const bool mask_zero = options.flag("mask_zero", false);
  return [=](LayerCall& call) {
    const Expr embeddings = call.weight(table, {entries, width});
    const Expr vectors = take(embeddings, call.input(), 0);
    return Masked(vectors, mask_zero ? not_equal(call.input(), 0) : Expr());
  };
}

Expr reshape_samples(Expr x, Shape sample) {
  if (x.rank() == 0) throw InputError("the input has no batch axis");
  sample.insert(sample.begin(), x.shape()[0]);
  return reshape(x, sample);
}

// Channels that come first are moved last, so that a dense layer after it has the same weights in either format.
LayerFunction read_flatten(Options& options) {
  const bool channels_first = DataFormat::read(options).channels_first;
  return [=](LayerCall& call) {
    const Expr x = call.input();
    return reshape_samples(channels_first && x.rank() > 2 ? moveaxis(x, 1, -1) : x, {-1});
  };
}

LayerFunction read_reshape(Options& options) {
  const Shape shape = read_shape(options.required("target_shape", kShapeSchema, "[-1, 4]"));
  return [=](LayerCall& call) { return reshape_samples(call.input(), shape); };
}

LayerFunction read_lambda(Options& options) {
  const Setting text = options.required("expr", R"({"type":"string"})", R"("input * 2")");
  return [expression = Expression::parse(text.text(), text.key())](LayerCall& call) {
    return to_float(call.evaluate(expression).value);
  };
}

}  // namespace

LayerKinds core_layers() {
  return {
      {{"dense"}, any_layer<read_dense>},         {{"activation"}, any_layer<read_activation_layer>},
      {{"prelu"}, any_layer<read_prelu>},         {{"softmax"}, any_layer<read_softmax_layer>},
      {{"identity"}, any_layer<read_identity>},   {{"masking"}, any_layer<read_masking>},
      {{"embedding"}, any_layer<read_embedding>}, {{"flatten"}, any_layer<read_flatten>},
      {{"reshape"}, any_layer<read_reshape>},     {{"lambda"}, any_layer<read_lambda>},
  };
}

}  // namespace tapdbg
