#include "tapdbg/nn/activations.h"

#include <cmath>
#include <numbers>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/arrays.h"
#include "tapdbg/nn/axes.h"

namespace tapdbg {
namespace {

template <Expr (*kFunction)(Expr)>
Activation plain(Options&) {
  return {kFunction};
}

// Lets a crossentropy find the logits behind probabilities, as in Keras.
Expr from_logits(Expr logits, Expr probabilities) {
  probabilities->logits = logits;
  return probabilities;
}

// The exponential sees no positive value, so that the branch not taken cannot overflow and spoil the gradient.
Expr elu(Expr x, double alpha) {
  const Expr negative = alpha * expm1(minimum(x, 0));
  return where(x > 0, x, negative);
}

Expr leaky_relu(Expr x, double slope) {
  const Expr negative = slope * x;
  return where(x > 0, x, negative);
}

Expr linear(Expr x) { return x; }
// Unlike elu, it has the slope of its right side at 0.
Expr selu(Expr x) {
  const Expr negative = 1.6732632423543772 * expm1(minimum(x, 0));
  return 1.0507009873554805 * where(x < 0, negative, x);
}
Expr silu(Expr x) { return x * sigmoid(x); }
Expr softsign(Expr x) { return x / (1 + abs(x)); }
Expr logistic(Expr x) { return from_logits(x, sigmoid(x)); }

Expr relu6(Expr x) { return minimum(6, relu(x)); }
Expr hard_sigmoid(Expr x) { return relu6(x + 3) / 6; }
Expr hard_silu(Expr x) { return x * hard_sigmoid(x); }
Expr hard_tanh(Expr x) { return clip(x, -1, 1); }
Expr mish(Expr x) { return x * tanh(softplus(x)); }
Expr log_sigmoid(Expr x) { return -softplus(-x); }
Expr tanh_shrink(Expr x) { return x - tanh(x); }
Expr sparse_sigmoid(Expr x) { return minimum(1, relu(0.5 * (x + 1))); }
Expr sparse_plus(Expr x) {
  const Expr curve = 0.25 * square(clip(x, -1, 1) + 1);
  return where(x >= 1, x, curve);
}

// Keras 2's had the slope 0.2.
Activation read_hard_sigmoid(Options& options) {
  const std::optional<double> slope = options.optional_number("slope", kNonNegative);
  if (!slope) return {hard_sigmoid};
  return {[=](Expr x) { return clip(*slope * x + 0.5, 0, 1); }};
}

Activation read_celu(Options& options) {
  const double alpha = options.number("alpha", 1);
  if (alpha == 0) throw InputError("{}: found 0, expected another number", options.key_of("alpha"));
  return {[=](Expr x) {
    const Expr negative = alpha * expm1(minimum(x, 0) / alpha);
    return maximum(x, 0) + negative;
  }};
}

Activation read_squareplus(Options& options) {
  return {[b = options.number("b", 4, kNonNegative)](Expr x) { return (x + sqrt(square(x) + b)) / 2; }};
}

Activation read_hard_shrink(Options& options) {
  return {[threshold = options.number("threshold", 0.5, kNonNegative)](Expr x) {
    return where(abs(x) <= threshold, 0, x);
  }};
}

Activation read_soft_shrink(Options& options) {
  const double threshold = options.number("threshold", 0.5, kNonNegative);
  return {[=](Expr x) { return x - clip(x, -threshold, threshold); }};
}

Activation read_threshold(Options& options) {
  const double threshold = options.number("threshold", std::nullopt);
  const double otherwise = options.number("default_value", std::nullopt);
  return {[=](Expr x) { return where(x <= threshold, otherwise, x); }};
}

Activation read_glu(Options& options) {
  return {[axis = options.integer("axis", -1, -kMaxRank, kMaxRank)](Expr x) {
    const int64_t size = x.shape()[checked_axis(axis, x.shape())];
    if (size % 2 != 0)
      throw InputError("glu needs two halves, but axis {} of the shape {} is odd", axis, to_string(x.shape()));
    const Expr gate = sigmoid(slice(x, axis, size / 2, size / 2));
    return slice(x, axis, 0, size / 2) * gate;
  }};
}

// Keras's formula. It adds up the running totals of the support, where Martins and Astudillo (2016) take the last.
Activation read_sparsemax(Options& options) {
  return {[axis = options.integer("axis", -1, -kMaxRank, kMaxRank)](Expr x) {
    const Expr rows = moveaxis(x, axis, -1);
    const Expr sorted = take_along_axis(rows, argsort(-rows, -1), -1);
    const Expr totals = cumsum(sorted, -1);
    const Expr ranks = arange(x.graph(), rows.shape().back()) + 1;
    const Expr support = sorted > (totals - 1) / ranks;
    const Expr count = sum(support, {-1}, true);
    return moveaxis(maximum(rows - (sum(totals * support, {-1}, true) - 1) / count, 0), -1, axis);
  }};
}

Activation read_relu(Options& options) {
  const double slope = options.number("negative_slope", 0, kNonNegative);
  const std::optional<double> ceiling = options.optional_number("max_value", kNonNegative);
  const double threshold = options.number("threshold", 0);
  // The cases are Keras's, which differ in their slopes at the kinks.
  return {[=](Expr x) {
    if (slope != 0 && threshold == 0 && !ceiling) return leaky_relu(x, slope);
    Expr y = threshold == 0 ? relu(x) : where(x <= threshold, 0, x);
    if (ceiling) y = threshold == 0 && ceiling == 6 ? minimum(6, y) : clip(y, 0, *ceiling);
    return slope == 0 ? y : y - slope * relu(threshold - x);
  }};
}

Activation read_leaky_relu(Options& options) {
  const double slope = options.number("negative_slope", 0.2, kNonNegative);
  return {[=](Expr x) { return leaky_relu(x, slope); }};
}

Activation read_elu(Options& options) {
  return {[alpha = options.number("alpha", 1)](Expr x) { return elu(x, alpha); }};
}

Activation read_gelu(Options& options) {
  if (!options.flag("approximate", false)) return {[](Expr x) { return x * normal_cdf(x); }};
  return {[](Expr x) {
    const Expr gate = 1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * pow(x, 3)));
    return 0.5 * x * gate;
  }};
}

Activation read_softmax(Options& options) {
  return {[axes = read_axes(options, -1)](Expr x) {
    if (axes.size() != 1) return exp(x - logsumexp(x, axes, true));
    const Expr weights = exp(subtract_max(x, axes[0]));
    return from_logits(x, weights / sum(weights, axes, true));
  }};
}

Activation read_log_softmax(Options& options) {
  return {[axis = options.integer("axis", -1, -kMaxRank, kMaxRank)](Expr x) { return log_softmax(x, axis); }};
}

}  // namespace

Expr subtract_max(Expr x, int64_t axis) { return x - stop_gradient(reduce(Reduction::max, x, {axis}, true)); }

Expr log_softmax(Expr x, int64_t axis) {
  const Expr shifted = subtract_max(x, axis);
  return shifted - log(sum(exp(shifted), {axis}, true));
}

const Catalog<Activation>& activations() {
  // clang-format off
  static const Catalog<Activation> catalog("activation", {
      {{"relu"}, read_relu}, {{"linear"}, plain<linear>}, {{"leaky_relu"}, read_leaky_relu}, {{"relu6"}, plain<relu6>},
      {{"elu"}, read_elu}, {{"selu"}, plain<selu>}, {{"celu"}, read_celu}, {{"gelu"}, read_gelu},
      {{"silu", "swish"}, plain<silu>}, {{"hard_silu", "hard_swish"}, plain<hard_silu>}, {{"mish"}, plain<mish>},
      {{"sigmoid"}, plain<logistic>}, {{"hard_sigmoid"}, read_hard_sigmoid}, {{"log_sigmoid"}, plain<log_sigmoid>},
      {{"sparse_sigmoid"}, plain<sparse_sigmoid>},
      {{"tanh"}, plain<tanh>}, {{"hard_tanh"}, plain<hard_tanh>}, {{"softsign"}, plain<softsign>},
      {{"softplus"}, plain<softplus>}, {{"sparse_plus"}, plain<sparse_plus>}, {{"squareplus"}, read_squareplus},
      {{"tanh_shrink"}, plain<tanh_shrink>}, {{"hard_shrink"}, read_hard_shrink}, {{"soft_shrink"}, read_soft_shrink},
      {{"threshold"}, read_threshold}, {{"exponential"}, plain<exp>}, {{"glu"}, read_glu},
      {{"softmax"}, read_softmax}, {{"log_softmax"}, read_log_softmax}, {{"sparsemax"}, read_sparsemax}});
  // clang-format on
  return catalog;
}

}  // namespace tapdbg
