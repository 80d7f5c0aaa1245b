#include <algorithm>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/nn/axes.h"
#include "tapdbg/nn/layer.h"

namespace tapdbg {
namespace {

// Null keeps no axis, like an empty list.
Axes read_feature_axes(Options& options) {
  const Axes axes = read_axes(options, -1);
  return options.is_null("axis") ? Axes{} : axes;
}

// The axes along which a layer has one weight for each entry.
struct FeatureAxes {
  FeatureAxes(Expr x, const Axes& axes) : own(checked_axes(axes, x.shape())), spread(x.rank(), 1) {
    if (!own.empty() && own[0] == 0)
      throw InputError("axis 0 of {} is the batch; choose another", to_string(x.shape()));
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (std::ranges::binary_search(own, axis)) {
        stored.push_back(spread[axis] = x.shape()[axis]);
      } else {
        others.push_back(axis);
      }
    }
  }

  Axes own;
  Axes others;
  Shape stored;  // Of a weight.
  Shape spread;  // Of a weight, ready to broadcast.
};

// gamma and beta.
class Affine {
 public:
  explicit Affine(Options& options)
      : epsilon_(options.number("epsilon", 1e-3, kNonNegative)),
        center_(options.flag("center", true)),
        scale_(options.flag("scale", true)),
        gamma_(options, "gamma", "ones"),
        beta_(options, "beta", "zeros") {}

  void scale_only() {
    center_ = false;
    scale_ = true;
  }

  Expr apply(LayerCall& call, const FeatureAxes& axes, Expr deviation, Expr variance) const {
    Expr y = deviation * (1 / sqrt(variance + epsilon_));
    if (scale_) y = y * reshape(call.weight(gamma_, axes.stored), axes.spread);
    return center_ ? y + reshape(call.weight(beta_, axes.stored), axes.spread) : y;
  }

 private:
  double epsilon_;
  bool center_;
  bool scale_;
  WeightOptions gamma_;
  WeightOptions beta_;
};

size_t list_depth(const Setting& setting) {
  return setting.is_list() && !setting.items().empty() ? 1 + list_depth(setting.items()[0]) : 0;
}

// Appends the numbers of nested lists, broadcast to `shape`.
void broadcast_numbers(const Setting& setting, std::span<const int64_t> shape, std::vector<float>& numbers) {
  const size_t depth = list_depth(setting);
  if (depth == 0 && shape.empty()) return numbers.push_back(static_cast<float>(setting.number()));
  const std::vector<Setting> items = depth < shape.size() ? std::vector{setting} : setting.items();
  const size_t count = depth > shape.size() ? 1 : shape[0];
  if (items.size() != 1 && items.size() != count)
    setting.reject("one number, or lists of the shape " + to_string(shape));
  for (size_t i = 0; i < count; ++i)
    broadcast_numbers(items[i % items.size()], shape.subspan(depth > shape.size() ? 0 : 1), numbers);
}

Initializer given_numbers(const std::optional<Setting>& setting, float fallback) {
  return [=](const Shape& shape, uint64_t, const std::string&) {
    std::vector<float> numbers(setting ? 0 : element_count(shape), fallback);
    if (setting) broadcast_numbers(*setting, shape, numbers);
    return Tensor(shape, numbers);
  };
}

LayerFunction read_batch_normalization(Options& options) {
  const int64_t axis = options.integer("axis", -1, -kMaxRank, kMaxRank);
  const double momentum = options.number("momentum", 0.99, kZeroToOne);
  const Affine affine(options);
  const Initializer first_mean = initializers().read(options, "moving_mean_initializer", "zeros");
  const Initializer first_variance = initializers().read(options, "moving_variance_initializer", "ones");
  return [=](LayerCall& call) {
    StepGraph& step = call.step();
    const Expr x = call.input();
    const FeatureAxes axes(x, {axis});
    const Expr moving_mean = call.statistic("moving_mean", axes.stored, first_mean, Variables::Role::weight);
    const Expr moving_variance =
        call.statistic("moving_variance", axes.stored, first_variance, Variables::Role::weight);
    if (!call.training() || !call.trainable()) {
      const Expr deviation = x - reshape(step.latest(moving_mean), axes.spread);
      return affine.apply(call, axes, deviation, reshape(step.latest(moving_variance), axes.spread));
    }
    const Expr centre = mean(x, axes.others, true);
    const Expr deviation = x - centre;
    const Expr spread = mean(square(deviation), axes.others, true);
    for (const auto& [moving, now] : {std::pair(moving_mean, centre), std::pair(moving_variance, spread)})
      step.change(moving, lerp(step.latest(moving), reshape(now, axes.stored), 1 - momentum));
    return affine.apply(call, axes, deviation, spread);
  };
}

LayerFunction read_layer_normalization(Options& options) {
  const Axes chosen = read_feature_axes(options);
  Affine affine(options);
  const bool rms_scaling = options.flag("rms_scaling", false);
  if (rms_scaling) affine.scale_only();
  return [=](LayerCall& call) {
    const Expr x = call.input();
    const FeatureAxes axes(x, chosen);
    const Expr deviation = x - mean(x, axes.own, true);
    return affine.apply(call, axes, rms_scaling ? x : deviation, mean(square(deviation), axes.own, true));
  };
}

LayerFunction read_normalization(Options& options) {
  constexpr std::string_view kNumbers = R"({"type":["number","array"]})";
  const Axes chosen = read_feature_axes(options);
  const std::optional<Setting> given_mean = options.optional("mean", kNumbers);
  const std::optional<Setting> given_variance = options.optional("variance", kNumbers);
  if (given_mean.has_value() != given_variance.has_value())
    throw InputError("{}: give both mean and variance, or neither", options.key());
  const bool invert = options.flag("invert", false);
  const Initializer first_mean = given_numbers(given_mean, 0);
  const Initializer first_variance = given_numbers(given_variance, 1);
  return [=](LayerCall& call) {
    const Expr x = call.input();
    const FeatureAxes axes(x, chosen);
    const Expr centre = call.statistic("mean", axes.stored, first_mean, Variables::Role::fitted);
    const Expr spread = call.statistic("variance", axes.stored, first_variance, Variables::Role::fitted);
    if (!given_mean)
      call.step().fits.push_back(
          {x, axes.spread, centre, spread, [](const Spread& s) { return std::pair(s.mean, s.variance); }});
    const Expr scale = maximum(sqrt(reshape(spread, axes.spread)), 1e-7);
    const Expr offset = reshape(centre, axes.spread);
    return invert ? x * scale + offset : (x - offset) / scale;
  };
}

}  // namespace

LayerKinds normalization_layers() {
  return {
      {{"batch_normalization"}, any_layer<read_batch_normalization>},
      {{"layer_normalization"}, any_layer<read_layer_normalization>},
      {{"normalization"}, any_layer<read_normalization>},
  };
}

}  // namespace tapdbg
