#include "tapdbg/nn/noise_layers.h"

#include <cmath>

#include "tapdbg/graph/ops.h"

namespace tapdbg {
namespace {

void accept_seed(Options& options) { options.integer("seed", 0, 0); }

// The option `noise_shape`, as a function of the input. The draws are shared along its axes of size 1.
std::function<Shape(Expr)> read_noise_shape(Options& options) {
  const std::optional<Setting> setting = options.optional("noise_shape", kShapeSchema);
  return [given = setting ? read_shape(*setting) : Shape()](Expr x) {
    Shape shape = given.empty() ? x.shape() : given;
    if (shape.size() > x.shape().size())
      throw InputError("noise_shape has more axes than the input, {}", to_string(x.shape()));
    for (size_t i = 0; i < shape.size(); ++i)
      if (shape[i] < 0) shape[i] = x.shape()[x.shape().size() - shape.size() + i];
    return shape;
  };
}

LayerFunction dropout_layer(double rate, const std::function<Shape(Expr)>& noise_shape) {
  return [=](LayerCall& call) {
    const Expr x = call.input();
    const Expr mask = dropout_mask(call, "mask", rate, noise_shape(x), x.shape());
    return Masked(dropped_out(call, x, mask, rate), call.mask());
  };
}

LayerFunction read_dropout(Options& options) {
  const double rate = read_dropout_rate(options, "rate", std::nullopt);
  return dropout_layer(rate, read_noise_shape(options));
}

// Drops whole channels.
template <int64_t kSpatialAxes>
LayerFunction read_spatial_dropout(Options& options) {
  const double rate = read_dropout_rate(options, "rate", std::nullopt);
  const bool first = options.optional_choice("data_format", {"channels_last", "channels_first"}) == "channels_first";
  return dropout_layer(rate, [first](Expr x) {
    if (x.rank() != kSpatialAxes + 2)
      throw InputError("needs an input of {} axes, with the batch and the channels, not {}", kSpatialAxes + 2,
                       to_string(x.shape()));
    Shape shape(x.rank(), 1);
    for (const int64_t axis : {int64_t{0}, first ? 1 : x.rank() - 1}) shape[axis] = x.shape()[axis];
    return shape;
  });
}

// Sets what it drops to the floor of selu, and then restores the mean 0 and the variance 1.
LayerFunction read_alpha_dropout(Options& options) {
  constexpr double kFloor = -1.6732632423543772 * 1.0507009873554805;
  const double rate = read_dropout_rate(options, "rate", std::nullopt);
  const double gain = 1 / std::sqrt((1 - rate) * (1 + rate * kFloor * kFloor));
  return [=, noise_shape = read_noise_shape(options)](LayerCall& call) {
    const Expr x = call.input();
    const Expr mask = dropout_mask(call, "mask", rate, noise_shape(x), x.shape());
    if (!call.training() || rate == 0) return call.only_input();
    return Masked(where(mask, x, kFloor) * gain - gain * kFloor * rate, call.mask());
  };
}

// Normal draws around `centre`, named LAYER.noise. Outside training they are all `centre`.
Expr gaussian_noise(LayerCall& call, double centre, double deviation) {
  const Expr x = call.input();
  if (!call.training() || deviation == 0) return call.expose("noise", full(x.graph(), x.shape(), centre));
  return call.expose("noise", normal(x.graph(), x.shape()) * deviation + centre);
}

LayerFunction read_gaussian_noise(Options& options) {
  const double deviation = options.number("stddev", std::nullopt, kNonNegative);
  accept_seed(options);
  return [=](LayerCall& call) {
    const Expr noise = gaussian_noise(call, 0, deviation);
    return call.training() && deviation > 0 ? Masked(call.input() + noise, call.mask()) : call.only_input();
  };
}

LayerFunction read_gaussian_dropout(Options& options) {
  const double rate = read_dropout_rate(options, "rate", std::nullopt);
  return [=](LayerCall& call) {
    const Expr noise = gaussian_noise(call, 1, std::sqrt(rate / (1 - rate)));
    return call.training() && rate > 0 ? Masked(call.input() * noise, call.mask()) : call.only_input();
  };
}

}  // namespace

double read_dropout_rate(Options& options, std::string_view name, std::optional<double> fallback) {
  const double rate = options.number(name, fallback, kZeroToBelowOne);
  accept_seed(options);
  return rate;
}

Expr dropout_mask(LayerCall& call, const std::string& suffix, double rate, const Shape& drawn, const Shape& shape) {
  Graph& graph = call.step().graph;
  const Expr kept = call.training() && rate > 0 ? to_float(uniform(graph, drawn) >= rate) : constant(graph, 1);
  return call.expose(suffix, broadcast_to(kept, shape));
}

Expr dropped_out(const LayerCall& call, Expr x, Expr mask, double rate) {
  return call.training() && rate > 0 ? where(mask, x * (1 / (1 - rate)), 0) : x;
}

LayerKinds noise_layers() {
  return {
      {{"dropout"}, any_layer<read_dropout>},
      {{"spatial_dropout1d"}, any_layer<read_spatial_dropout<1>>},
      {{"spatial_dropout2d"}, any_layer<read_spatial_dropout<2>>},
      {{"spatial_dropout3d"}, any_layer<read_spatial_dropout<3>>},
      {{"alpha_dropout"}, any_layer<read_alpha_dropout>},
      {{"gaussian_noise"}, any_layer<read_gaussian_noise>},
      {{"gaussian_dropout"}, any_layer<read_gaussian_dropout>},
  };
}

}  // namespace tapdbg
