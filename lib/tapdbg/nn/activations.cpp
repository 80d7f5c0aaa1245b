#include "tapdbg/nn/activations.h"

#include <cmath>
#include <numbers>

#include "tapdbg/graph/ops.h"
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
    const Expr weights = exp(shifted_below_zero(x, axes[0]));
    return from_logits(x, weights / sum(weights, axes, true));
  }};
}

Activation read_log_softmax(Options& options) {
  return {[axis = options.integer("axis", -1, -kMaxRank, kMaxRank)](Expr x) { return log_softmax(x, axis); }};
}

}  // namespace

Expr shifted_below_zero(Expr x, int64_t axis) { return x - stop_gradient(reduce(Reduction::max, x, {axis}, true)); }

Expr log_softmax(Expr x, int64_t axis) {
  const Expr shifted = shifted_below_zero(x, axis);
  return shifted - log(sum(exp(shifted), {axis}, true));
}

const Catalog<Activation>& activations() {
  static const Catalog<Activation> catalog("activation", {
                                                             {{"relu"}, read_relu},
                                                             {{"linear"}, plain<linear>},
                                                             {{"leaky_relu"}, read_leaky_relu},
                                                             {{"elu"}, read_elu},
                                                             {{"selu"}, plain<selu>},
                                                             {{"gelu"}, read_gelu},
                                                             {{"silu", "swish"}, plain<silu>},
                                                             {{"sigmoid"}, plain<logistic>},
                                                             {{"tanh"}, plain<tanh>},
                                                             {{"softplus"}, plain<softplus>},
                                                             {{"softsign"}, plain<softsign>},
                                                             {{"exponential"}, plain<exp>},
                                                             {{"softmax"}, read_softmax},
                                                             {{"log_softmax"}, read_log_softmax},
                                                         });
  return catalog;
}

}  // namespace tapdbg
