#include <algorithm>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/normalization.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/graph/split.h"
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

// What the first release could compute keeps its roundings.
bool folds(const LayerCall& call) { return call.input()->sums_by_axis && !call.mask(); }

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
    return scaled(call, axes, standardized(deviation, variance));
  }

  // The same, where the deviation is `x - centre`. Where `folds`, it makes fewer passes over `x`, and rounds otherwise.
  Expr apply_about(LayerCall& call, const FeatureAxes& axes, Expr x, Expr centre, Expr deviation, Expr variance) const {
    if (!folds(call)) return apply(call, axes, deviation, variance);
    Expr scale = 1 / sqrt(variance + epsilon_);
    if (scale_) scale = scale * reshape(call.weight(gamma_, axes.stored), axes.spread);
    return normalized(x, centre, scale, center_ ? reshape(call.weight(beta_, axes.stored), axes.spread) : Expr());
  }

  Expr standardized(Expr deviation, Expr variance) const { return deviation * (1 / sqrt(variance + epsilon_)); }

  Expr scaled(LayerCall& call, const FeatureAxes& axes, Expr y) const {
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

// The mean of the elements that a mask keeps, if there is one.
Expr mean_of_kept(Expr a, Expr kept, const Axes& axes) {
  if (!kept) return mean(a, axes, true);
  const Expr count = sum(to_float(broadcast_to(kept, a.shape())), axes, true) + 1e-7;
  return sum(where(kept, a, 0), axes, true) / count;
}

// Under time_distributed each time step is a batch of its own, as in Keras, and so gets back its axis.
Expr by_time_step(Expr a, int64_t steps) {
  if (steps == 1) return a;
  Shape shape = a.shape();
  shape[0] /= steps;
  shape.insert(shape.begin() + 1, steps);
  return reshape(a, shape);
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
      const Expr centre = reshape(step.latest(moving_mean), axes.spread);
      const Expr spread = reshape(step.latest(moving_variance), axes.spread);
      return Masked(affine.apply_about(call, axes, x, centre, x - centre, spread), call.mask());
    }
    const int64_t steps = call.folded_steps();
    const Expr batches = by_time_step(x, steps);
    const Expr kept = call.mask() ? by_time_step(spread_mask(call.mask(), x), steps) : Expr();
    Axes over = axes.others;
    for (int64_t& each : over) each += each > 0 && steps > 1 ? 1 : 0;
    const Expr centre = mean_of_kept(batches, kept, over);
    const Expr deviation = batches - centre;
    const Expr spread = folds(call) ? variance_about(batches, centre, over)
                                    : mean_of_kept(square(kept ? where(kept, deviation, 0) : deviation), kept, over);
    for (const auto& [moving, all] : {std::pair(moving_mean, centre), std::pair(moving_variance, spread)})
      for (const Expr now : steps > 1 ? unstack(all, 1) : std::vector{all})
        step.change(moving, lerp(step.latest(moving), reshape(now, axes.stored), 1 - momentum));
    return Masked(reshape(affine.apply_about(call, axes, batches, centre, deviation, spread), x.shape()), call.mask());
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
    return Masked(affine.apply(call, axes, rms_scaling ? x : deviation, mean(square(deviation), axes.own, true)),
                  call.mask());
  };
}

LayerFunction read_group_normalization(Options& options) {
  const int64_t wanted = options.integer("groups", 32, -1);
  const int64_t chosen = options.integer("axis", -1, -kMaxRank, kMaxRank);
  const Affine affine(options);
  return [=](LayerCall& call) {
    const Expr x = call.input();
    const FeatureAxes axes(x, {chosen});
    const int64_t axis = axes.own[0];
    const int64_t channels = x.shape()[axis];
    const int64_t groups = wanted < 0 ? channels : wanted;
    if (groups == 0 || channels % groups != 0)
      throw InputError("groups is {}, but must divide the {} channels of {}, or be -1 for one group each", wanted,
                       channels, to_string(x.shape()));
    Shape shape = x.shape();
    shape[axis] /= groups;
    shape.insert(shape.begin() + axis, groups);
    Axes within = strided_range(1, x.rank());
    std::erase(within, axis);
    const Expr grouped = reshape(x, shape);
    const Expr deviation = grouped - mean(grouped, within, true);
    const Expr standard = affine.standardized(deviation, mean(square(deviation), within, true));
    return Masked(affine.scaled(call, axes, reshape(standard, x.shape())), call.mask());
  };
}

// It ends a mask, as in Keras.
LayerFunction read_rms_normalization(Options& options) {
  const Axes chosen = read_axes(options, -1);
  const double epsilon = options.number("epsilon", 1e-6, kNonNegative);
  const WeightOptions scale(options, "scale", "ones");
  return [=](LayerCall& call) {
    const Expr x = call.input();
    const FeatureAxes axes(x, chosen);
    const Expr y = x * (1 / sqrt(mean(square(x), axes.own, true) + epsilon));
    return y * reshape(call.weight(scale, axes.stored), axes.spread);
  };
}

LayerFunction read_unit_normalization(Options& options) {
  return [axes = read_axes(options, -1)](LayerCall& call) {
    return Masked(unit_length(call.input(), axes, 1e-12), call.mask());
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
      call.step().adaptations.push_back(
          {x, axes.spread, centre, spread, [](const Spread& s) { return std::pair(s.mean, s.variance); }});
    const Expr scale = maximum(sqrt(reshape(spread, axes.spread)), 1e-7);
    const Expr offset = reshape(centre, axes.spread);
    return Masked(invert ? x * scale + offset : (x - offset) / scale, call.mask());
  };
}

}  // namespace

LayerKinds normalization_layers() {
  return {
      {{"batch_normalization"}, any_layer<read_batch_normalization>},
      {{"layer_normalization"}, any_layer<read_layer_normalization>},
      {{"group_normalization"}, any_layer<read_group_normalization>},
      {{"rms_normalization"}, any_layer<read_rms_normalization>},
      {{"unit_normalization"}, any_layer<read_unit_normalization>},
      {{"normalization"}, any_layer<read_normalization>},
  };
}

}  // namespace tapdbg
