#include "tapdbg/nn/initializers.h"

#include <algorithm>
#include <cmath>

#include "tapdbg/graph/arrays.h"
#include "tapdbg/plan/plan.h"

namespace tapdbg {
namespace {

using Draw = std::function<Expr(Graph&, const Shape&)>;

Initializer filled(double value) {
  return [value](const Shape& shape, uint64_t, const std::string&) {
    Graph graph;
    return evaluate(full(graph, shape, value));
  };
}

// With a seed of its own, an initializer gives the same values wherever it is used, as in Keras.
Initializer drawn(Options& options, const Draw& draw) {
  const int64_t own_seed = options.integer("seed", -1, -1);
  return [=](const Shape& shape, uint64_t seed, const std::string& name) {
    Graph graph(own_seed < 0 ? seed : own_seed);
    const OriginScope origin(graph, Pass::forward, own_seed < 0 ? name : "initializer");
    return evaluate(draw(graph, shape));
  };
}

// Draws again where a value is beyond two deviations. After six tries that leaves one in 10^8 to be clipped.
Expr truncated_normal(Graph& graph, const Shape& shape) {
  Expr value = normal(graph, shape);
  for (int tries = 1; tries < 6; ++tries) {
    const Expr again = normal(graph, shape);
    value = where(abs(value) <= 2, value, again);
  }
  return clip(value, -2, 2);
}

template <Expr (*kDraw)(Graph&, const Shape&)>
Initializer read_normal(Options& options) {
  const double centre = options.number("mean", 0);
  const double deviation = options.number("stddev", 0.05, kNonNegative);
  return drawn(options, [=](Graph& graph, const Shape& shape) { return kDraw(graph, shape) * deviation + centre; });
}

Initializer read_uniform(Options& options) {
  const double low = options.number("minval", -0.05);
  const double high = options.number("maxval", 0.05);
  return drawn(options, [=](Graph& graph, const Shape& shape) { return lerp(low, high, uniform(graph, shape)); });
}

// A kernel's last two axes are its inputs and its outputs. Any before them are a window, and multiply both.
std::pair<double, double> fans_of(const Shape& shape) {
  const auto all = static_cast<double>(element_count(shape));
  if (shape.size() < 2 || all == 0) return {all, all};
  return {all / static_cast<double>(shape.back()), all / static_cast<double>(shape[shape.size() - 2])};
}

// The variance is `scale` over the fan: the inputs of a unit, its outputs, or their mean.
Initializer variance_scaling(Options& options, double scale, const std::string& mode, const std::string& distribution) {
  return drawn(options, [=](Graph& graph, const Shape& shape) {
    const auto [in, out] = fans_of(shape);
    const double one_side = mode == "fan_in" ? in : out;
    const double deviation = std::sqrt(scale / std::max(1.0, mode == "fan_avg" ? (in + out) / 2 : one_side));
    if (distribution == "uniform") return lerp(-1, 1, uniform(graph, shape)) * (std::sqrt(3.0) * deviation);
    if (distribution == "untruncated_normal") return normal(graph, shape) * deviation;
    constexpr double kTruncatedDeviation = 0.87962566103423978;
    return truncated_normal(graph, shape) * (deviation / kTruncatedDeviation);
  });
}

Initializer read_variance_scaling(Options& options) {
  const double scale = options.number("scale", 1, kNonNegative);
  const auto mode = options.optional_choice("mode", {"fan_in", "fan_out", "fan_avg"});
  const auto distribution =
      options.optional_choice("distribution", {"truncated_normal", "untruncated_normal", "uniform"});
  return variance_scaling(options, scale, mode.value_or("fan_in"), distribution.value_or("truncated_normal"));
}

Initializer read_orthogonal(Options& options) {
  const double gain = options.number("gain", 1);
  return [gain, draw = drawn(options, normal)](const Shape& shape, uint64_t seed, const std::string& name) {
    Tensor matrix = draw(shape, seed, name);
    orthogonalize(matrix, gain);
    return matrix;
  };
}

}  // namespace

Initializer with_input_axes(const Initializer& initializer, const Axes& axes) {
  return [=](const Shape& shape, uint64_t seed, const std::string& name) {
    Axes order = axes;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
      if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
    Shape sizes;
    for (const int64_t axis : order) sizes.push_back(shape[axis]);
    const Shape matrix{element_count(std::span(sizes).first(axes.size())),
                       element_count(std::span(sizes).subspan(axes.size()))};
    Graph graph;
    const Expr values = reshape(constant(graph, initializer(matrix, seed, name)), sizes);
    return evaluate(moveaxis(values, all_axes(values), order));
  };
}

const Catalog<Initializer>& initializers() {
  static const Catalog<Initializer> catalog(
      "initializer",
      {
          {{"glorot_uniform"}, [](Options& o) { return variance_scaling(o, 1, "fan_avg", "uniform"); }},
          {{"glorot_normal"}, [](Options& o) { return variance_scaling(o, 1, "fan_avg", "truncated_normal"); }},
          {{"he_uniform"}, [](Options& o) { return variance_scaling(o, 2, "fan_in", "uniform"); }},
          {{"he_normal"}, [](Options& o) { return variance_scaling(o, 2, "fan_in", "truncated_normal"); }},
          {{"lecun_uniform"}, [](Options& o) { return variance_scaling(o, 1, "fan_in", "uniform"); }},
          {{"lecun_normal"}, [](Options& o) { return variance_scaling(o, 1, "fan_in", "truncated_normal"); }},
          {{"variance_scaling"}, read_variance_scaling},
          {{"zeros", "zero"}, [](Options&) { return filled(0); }},
          {{"ones", "one"}, [](Options&) { return filled(1); }},
          {{"constant"}, [](Options& o) { return filled(o.number("value", 0)); }},
          {{"random_normal", "normal"}, read_normal<normal>},
          {{"random_uniform", "uniform"}, read_uniform},
          {{"truncated_normal"}, read_normal<truncated_normal>},
          {{"orthogonal"}, read_orthogonal},
      });
  return catalog;
}

}  // namespace tapdbg
