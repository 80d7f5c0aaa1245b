#include "tapdbg/graph/arrays.h"
#include "tapdbg/nn/activations.h"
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
  Axes shared;
  if (const auto axes = options.optional("shared_axes", R"({"type":["integer","array"],"items":{"type":"integer"}})"))
    for (const Setting& axis : axes->one_or_more()) shared.push_back(axis.integer(1, kMaxRank));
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

LayerFunction read_dropout(Options& options) {
  const double rate = options.number("rate", std::nullopt, kZeroToBelowOne);
  const std::optional<Setting> noise = options.optional("noise_shape", kShapeSchema);
  const Shape noise_shape = noise ? read_shape(*noise) : Shape();
  options.integer("seed", 0, 0);  // Accepted for Keras's sake: the run's seed decides the draws.
  return [=](LayerCall& call) {
    const Expr x = call.input();
    Shape shape = noise_shape.empty() ? x.shape() : noise_shape;
    if (shape.size() > x.shape().size())
      throw InputError("noise_shape has more axes than the input, {}", to_string(x.shape()));
    for (size_t i = 0; i < shape.size(); ++i)
      if (shape[i] < 0) shape[i] = x.shape()[x.shape().size() - shape.size() + i];
    const bool drops = call.training() && rate > 0;
    const Expr kept = drops ? to_float(uniform(x.graph(), shape) >= rate) : constant(x.graph(), 1);
    const Expr mask = call.expose("mask", broadcast_to(kept, x.shape()));
    return Masked(drops ? where(mask, x * (1 / (1 - rate)), 0) : x, call.mask());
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
  const std::optional<Expression> mask = read_expression(options, "output_mask");
  return [mask, expression = Expression::parse(text.text(), text.key())](LayerCall& call) {
    const Expr value = to_float(call.evaluate(expression).value);
    return Masked(value, mask ? to_bool(call.evaluate(*mask).value) : Expr());
  };
}

}  // namespace

LayerKinds core_layers() {
  return {
      {{"dense"}, any_layer<read_dense>},         {{"activation"}, any_layer<read_activation_layer>},
      {{"prelu"}, any_layer<read_prelu>},         {{"dropout"}, any_layer<read_dropout>},
      {{"embedding"}, any_layer<read_embedding>}, {{"flatten"}, any_layer<read_flatten>},
      {{"reshape"}, any_layer<read_reshape>},     {{"lambda"}, any_layer<read_lambda>},
  };
}

}  // namespace tapdbg
