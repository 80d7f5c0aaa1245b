#include "tapdbg/nn/losses.h"

#include <numbers>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/nn/activations.h"

namespace tapdbg {
namespace {

constexpr double kEpsilon = 1e-7;

int64_t read_axis(Options& options) { return options.integer("axis", -1, -kMaxRank, kMaxRank); }
Expr clip_probability(Expr p) { return clip(p, kEpsilon, 1 - kEpsilon); }

void require_same_shape(Expr y_true, Expr y_pred) {
  if (y_true.shape() != y_pred.shape())
    throw InputError(
        "y_true has the shape {} and y_pred has {}; this loss needs them equal: check the last layer's units and "
        "data.labels",
        to_string(y_true.shape()), to_string(y_pred.shape()));
}

// The mean, over the last axis, of a function of each element.
Loss elementwise_loss(const std::function<Expr(Expr, Expr)>& term) {
  return {[term](Expr y_true, Expr y_pred) {
    match_ranks(y_true, y_pred);
    const Expr terms = term(y_true, y_pred);
    return terms.rank() == 0 ? terms : mean(terms, {-1});
  }};
}

// A crossentropy, in its three forms.
struct Crossentropy {
  std::function<Expr(Expr)> of_logits;
  std::function<Expr(Expr)> of_clipped;  // Of probabilities that no softmax or sigmoid vouches for.
  std::function<Expr(Expr)> of_probabilities;

  Expr operator()(Expr y_pred, bool from_logits) const {
    if (!y_pred->logits) return from_logits ? of_logits(y_pred) : of_clipped(y_pred);
    const Expr result = of_logits(y_pred->logits);
    y_pred.graph().bypasses.push_back({result, y_pred, of_probabilities(y_pred)});
    return result;
  }
};

// a log p, where a of 0 gives 0 and no gradient even if p is 0.
Expr times_log(Expr a, Expr p) { return a * log(where(a, p, 1)); }

Loss read_binary_crossentropy(Options& options) {
  const bool from_logits = options.flag("from_logits", false);
  const double smoothing = options.number("label_smoothing", 0, kZeroToOne);
  const int64_t axis = read_axis(options);
  return {[=](Expr y, Expr y_pred) {
            Expr matched = y_pred;
            match_ranks(y, matched);
            require_same_shape(y, matched);
            y = reshape(smoothing == 0 ? y : y * (1 - smoothing) + 0.5 * smoothing, y_pred.shape());
            const auto plain = [&](Expr p) {
              const Expr rest = 1 - p;
              const Expr negative = times_log(1 - y, rest);
              return -(times_log(y, p) + negative);
            };
            // softplus(z) - y z would lose a small loss to cancellation.
            const auto of_logits = [&](Expr z) {
              const Expr cost = softplus(z);
              const Expr negative = (1 - y) * cost;
              return y * softplus(-z) + negative;
            };
            const Crossentropy crossentropy{of_logits, [&](Expr p) { return plain(clip_probability(p)); }, plain};
            return mean(reshape(crossentropy(y_pred, from_logits), matched.shape()), {axis});
          },
          Loss::Labels::binary};
}

Loss read_categorical_crossentropy(Options& options) {
  const bool from_logits = options.flag("from_logits", false);
  const double smoothing = options.number("label_smoothing", 0, kZeroToOne);
  const int64_t axis = read_axis(options);
  return {[=](Expr y, Expr y_pred) {
            require_same_shape(y, y_pred);
            // Keras counts the classes along the last axis, whatever `axis` says.
            if (smoothing > 0 && y.rank() > 0)
              y = y * (1 - smoothing) + smoothing / static_cast<double>(y.shape().back());
            const auto plain = [&](Expr p) { return -sum(times_log(y, p), {axis}); };
            // As in TensorFlow, the gradient is softmax(z) - y even for labels that do not sum to 1.
            const auto of_logits = [&](Expr z) {
              const Expr shifted = shifted_below_zero(z, axis);
              const Expr total = sum(exp(shifted), {axis}, true);
              const Expr picked = sum(y * shifted, {axis});
              const Expr normalizer = reshape(log(total), picked.shape());
              const Expr excess = sum(y, {axis}) - 1;
              const Expr correction = excess * stop_gradient(normalizer);
              return normalizer - picked + correction;
            };
            const Crossentropy crossentropy{
                of_logits, [&](Expr p) { return plain(clip_probability(p / sum(p, {axis}, true))); }, plain};
            return crossentropy(y_pred, from_logits);
          },
          Loss::Labels::one_hot, axis};
}

Loss read_sparse_categorical_crossentropy(Options& options) {
  const bool from_logits = options.flag("from_logits", false);
  const std::optional<double> ignored = options.optional_number("ignore_class");
  const int64_t axis = read_axis(options);
  const double smoothing = options.number("label_smoothing", 0, kZeroToOne);
  return {[=](Expr y_true, Expr y_pred) {
            const Expr given = ids_for(y_true, y_pred, axis);
            const Expr ids = ignored ? where(equal(given, *ignored), 0, given) : given;
            const auto pick = [&](Expr a) {
              return reshape(take_along_axis(a, expand_dims(ids, checked_axis(axis, a.shape())), axis), ids.shape());
            };
            const auto target = [&](Expr a) {
              if (smoothing == 0) return pick(a);
              const Expr average = mean(a, {axis});
              return lerp(pick(a), average, smoothing);
            };
            const auto of_logits = [&](Expr z) {
              const Expr shifted = shifted_below_zero(z, axis);
              const Expr normalizer = reshape(log(sum(exp(shifted), {axis}, true)), ids.shape());
              return normalizer - target(shifted);
            };
            const Crossentropy crossentropy{of_logits, [&](Expr p) { return of_logits(log(clip_probability(p))); },
                                            [&](Expr p) { return smoothing == 0 ? -log(pick(p)) : -target(log(p)); }};
            if (!ignored) return crossentropy(y_pred, from_logits);
            // Blanking the predictions also hides a softmax's logits, as it does in Keras.
            const Expr skipped = equal(given, *ignored);
            const Expr blanked = where(expand_dims(skipped, checked_axis(axis, y_pred.shape())), 0, y_pred);
            return where(skipped, 0, crossentropy(blanked, from_logits));
          },
          Loss::Labels::ids, axis, ignored};
}

Loss read_huber(Options& options) {
  return elementwise_loss([delta = options.number("delta", 1, kNonNegative)](Expr y_true, Expr y_pred) {
    const Expr error = abs(y_pred - y_true);
    const Expr near = minimum(error, delta);
    return near * (error - 0.5 * near);
  });
}

Expr log_cosh(Expr y_true, Expr y_pred) {
  const Expr error = y_pred - y_true;
  return error + softplus(-2 * error) - std::numbers::ln2;
}

// Labels of 0 and 1 are taken as -1 and 1, if the batch has no others.
Expr hinge(Expr y_true, Expr y_pred) {
  const Expr others = sum(abs(y_true * (1 - y_true)));
  return maximum(1 - where(others, y_true, 2 * y_true - 1) * y_pred, 0);
}

Expr kl_divergence(Expr y_true, Expr y_pred) {
  match_ranks(y_true, y_pred);
  const Expr p = clip(y_true, kEpsilon, 1);
  return sum(p * log(p / clip(y_pred, kEpsilon, 1)), {-1});
}

Loss read_cosine_similarity(Options& options) {
  return {[axis = read_axis(options)](Expr y_true, Expr y_pred) {
    match_ranks(y_true, y_pred);
    const auto unit = [&](Expr a) { return a / sqrt(maximum(sum(square(a), {axis}, true), kEpsilon * kEpsilon)); };
    const Expr direction = unit(y_true);
    return -sum(direction * unit(y_pred), {axis});
  }};
}

// Berman, Rannen Triki and Blaschko (2018): each class's errors, largest first, weighted by what each adds to the
// Jaccard loss.
Expr lovasz_softmax(Expr y_true, Expr y_pred) {
  const Expr ids = reshape(ids_for(y_true, y_pred, -1), {-1});
  const int64_t classes = y_pred.shape().back();
  const Expr missing = expand_dims(ids * 0, 1);  // A missing label must not pass for no class.
  const Expr member = one_hot(ids, classes) + missing;
  const Expr errors = abs(member - reshape(y_pred, {-1, classes}));
  const Expr order = argsort(-errors, 0);
  const Expr sorted = take_along_axis(member, order, 0);
  const Expr members = sum(member, {0});
  const Expr missed = cumsum(sorted, 0);
  const Expr either = members + cumsum(1 - sorted, 0);
  const Expr jaccard = 1 - (members - missed) / either;
  const Expr before = concatenate({full(ids.graph(), {1, classes}, 0), slice(jaccard, 0, 0, ids.size() - 1)}, 0);
  const Expr weights = stop_gradient(jaccard - before);
  const Expr per_class = sum(take_along_axis(errors, order, 0) * weights, {0});
  const Expr present = members > 0;
  const Expr total = sum(per_class * present);
  return total / sum(present);
}

// Adds the option that every loss has.
template <Loss (*kRead)(Options&)>
Loss any_loss(Options& options) {
  Loss loss = kRead(options);
  options.text("name", "");  // As a metric, it is reported under this.
  const auto reduction =
      options.optional_choice("reduction", {"sum_over_batch_size", "mean", "sum", "mean_with_sample_weight"});
  if (reduction == "sum") loss.reduction = Loss::Reduction::sum;
  if (reduction == "mean_with_sample_weight") loss.reduction = Loss::Reduction::mean_with_sample_weight;
  return loss;
}

template <Expr (*kTerm)(Expr, Expr)>
Loss read_elementwise(Options&) {
  return elementwise_loss(kTerm);
}

Expr squared_error(Expr y_true, Expr y_pred) { return square(y_pred - y_true); }
Expr absolute_error(Expr y_true, Expr y_pred) { return abs(y_pred - y_true); }
Expr poisson(Expr y_true, Expr y_pred) { return y_pred - y_true * log(y_pred + kEpsilon); }
Loss read_kl_divergence(Options&) { return {kl_divergence}; }
Loss read_lovasz_softmax(Options&) { return {lovasz_softmax, Loss::Labels::ids}; }

}  // namespace

void match_ranks(Expr& y_true, Expr& y_pred) {
  Expr& lower = y_true.rank() < y_pred.rank() ? y_true : y_pred;
  Expr& higher = y_true.rank() < y_pred.rank() ? y_pred : y_true;
  if (higher.rank() != lower.rank() + 1 || higher.shape().back() != 1) return;
  if (lower.rank() == 1) {
    lower = expand_dims(lower, -1);
  } else {
    higher = reshape(higher, Shape(higher.shape().begin(), higher.shape().end() - 1));
  }
}

Expr ids_for(Expr y_true, Expr y_pred, int64_t axis) {
  Shape with_one = y_pred.shape();
  Shape without = with_one;
  with_one[checked_axis(axis, with_one)] = 1;
  without.erase(without.begin() + checked_axis(axis, without));
  if (y_true.shape() != without && y_true.shape() != with_one)
    throw InputError(
        "y_true has the shape {} and y_pred has {}, so class ids would have the shape {}; for one-hot labels use "
        "categorical_crossentropy",
        to_string(y_true.shape()), to_string(y_pred.shape()), to_string(without));
  return reshape(y_true, without);
}

const Catalog<Loss>& losses() {
  static const Catalog<Loss> catalog(
      "loss", {
                  {{"mean_squared_error", "mse"}, any_loss<read_elementwise<squared_error>>},
                  {{"mean_absolute_error", "mae"}, any_loss<read_elementwise<absolute_error>>},
                  {{"huber"}, any_loss<read_huber>},
                  {{"log_cosh"}, any_loss<read_elementwise<log_cosh>>},
                  {{"binary_crossentropy", "bce"}, any_loss<read_binary_crossentropy>},
                  {{"categorical_crossentropy"}, any_loss<read_categorical_crossentropy>},
                  {{"sparse_categorical_crossentropy"}, any_loss<read_sparse_categorical_crossentropy>},
                  {{"hinge"}, any_loss<read_elementwise<hinge>>},
                  {{"kl_divergence", "kld"}, any_loss<read_kl_divergence>},
                  {{"poisson"}, any_loss<read_elementwise<poisson>>},
                  {{"cosine_similarity"}, any_loss<read_cosine_similarity>},
                  {{"lovasz_softmax"}, any_loss<read_lovasz_softmax>},
              });
  return catalog;
}

}  // namespace tapdbg
