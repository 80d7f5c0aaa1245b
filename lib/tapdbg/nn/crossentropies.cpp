#include "tapdbg/nn/crossentropies.h"

#include <cmath>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/arrays.h"
#include "tapdbg/graph/split.h"
#include "tapdbg/nn/activations.h"

namespace tapdbg {
namespace {

Expr clip_probability(Expr p) { return clip(p, kLossEpsilon, 1 - kLossEpsilon); }

void require_same_shape(Expr y_true, Expr y_pred) {
  if (y_true.shape() != y_pred.shape())
    throw InputError(
        "y_true has the shape {} and y_pred has {}; this loss needs them equal: check the last layer's units and "
        "data.labels",
        to_string(y_true.shape()), to_string(y_pred.shape()));
}

// A crossentropy, in its three forms.
struct Crossentropy {
  std::function<Expr(Expr)> of_logits;
  std::function<Expr(Expr)> of_clipped;  // Of probabilities that no softmax or sigmoid vouches for.
  std::function<Expr(Expr)> of_probabilities;

  Expr operator()(Expr y_pred, bool from_logits) const {
    if (!y_pred->logits) return from_logits ? of_logits(y_pred) : of_clipped(y_pred);
    const Expr result = of_logits(y_pred->logits);
    y_pred.graph().logits_shortcuts.push_back({result, y_pred, of_probabilities(y_pred)});
    return result;
  }
};

// a log p, where a of 0 gives 0 and no gradient even if p is 0.
Expr times_log(Expr a, Expr p) { return a * log(where(a, p, 1)); }

Expr smoothed_bits(Expr y, double smoothing) { return smoothing == 0 ? y : y * (1 - smoothing) + 0.5 * smoothing; }

// Keras counts the classes along the last axis, whatever `axis` says.
Expr smoothed_classes(Expr y, double smoothing) {
  return smoothing == 0 || y.rank() == 0 ? y : y * (1 - smoothing) + smoothing / static_cast<double>(y.shape().back());
}

}  // namespace

int64_t read_class_axis(Options& options) { return options.integer("axis", -1, -kMaxRank, kMaxRank); }

Expr binary_crossentropy_terms(Expr y_true, Expr y_pred, bool from_logits) {
  require_same_shape(y_true, y_pred);
  const auto plain = [&](Expr p) {
    const Expr rest = 1 - p;
    const Expr negative = times_log(1 - y_true, rest);
    return -(times_log(y_true, p) + negative);
  };
  // softplus(z) - y z would lose a small loss to cancellation.
  const auto of_logits = [&](Expr z) {
    const Expr cost = softplus(z);
    const Expr negative = (1 - y_true) * cost;
    return y_true * softplus(-z) + negative;
  };
  const Crossentropy crossentropy{of_logits, [&](Expr p) { return plain(clip_probability(p)); }, plain};
  return crossentropy(y_pred, from_logits);
}

Loss read_binary_crossentropy(Options& options) {
  const bool from_logits = options.flag("from_logits", false);
  const double smoothing = options.number("label_smoothing", 0, kZeroToOne);
  const int64_t axis = read_class_axis(options);
  // In Keras, predictions that had to be reshaped to match the labels have lost their logits.
  const bool keep_logits = options.flag("keep_logits", true);
  return {[=](Expr y, Expr y_pred) {
            Expr matched = y_pred;
            match_ranks(y, matched);
            require_same_shape(y, matched);
            const Expr p = keep_logits ? y_pred : matched;
            const Expr terms =
                binary_crossentropy_terms(reshape(smoothed_bits(y, smoothing), p.shape()), p, from_logits);
            return mean(reshape(terms, matched.shape()), {axis});
          },
          Loss::Labels::binary, from_logits};
}

// Lin and others (2017): the better a prediction, the less it counts.
Loss read_binary_focal_crossentropy(Options& options) {
  const bool balanced = options.flag("apply_class_balancing", false);
  const double alpha = options.number("alpha", 0.25);
  const double gamma = options.number("gamma", 2, kNonNegative);
  const bool from_logits = options.flag("from_logits", false);
  const double smoothing = options.number("label_smoothing", 0, kZeroToOne);
  const int64_t axis = read_class_axis(options);
  return {[=](Expr y, Expr y_pred) {
            match_ranks(y, y_pred);
            y = smoothed_bits(y, smoothing);
            const Expr p = from_logits ? sigmoid(y_pred) : y_pred;
            if (from_logits) p->logits = y_pred;
            const Expr crossentropy = binary_crossentropy_terms(y, p, false);
            const Expr terms = pow(lerp(p, 1 - p, y), gamma) * crossentropy;
            return mean(balanced ? lerp(1 - alpha, alpha, y) * terms : terms, {axis});
          },
          Loss::Labels::binary, from_logits};
}

Loss read_categorical_focal_crossentropy(Options& options) {
  const auto given =
      options.optional("alpha", R"({"anyOf":[{"type":"number"},{"type":"array","items":{"type":"number"}}]})");
  std::vector<double> alphas;  // One, or one for each class.
  for (const Setting& alpha : given ? given->one_or_more() : std::vector<Setting>()) alphas.push_back(alpha.number({}));
  if (!given) alphas = {0.25};
  const double gamma = options.number("gamma", 2, kNonNegative);
  const bool from_logits = options.flag("from_logits", false);
  const double smoothing = options.number("label_smoothing", 0, kZeroToOne);
  const int64_t axis = read_class_axis(options);
  return {[=](Expr y, Expr y_pred) {
            require_same_shape(y, y_pred);
            const Expr shares = from_logits ? exp(subtract_max(y_pred, axis)) : y_pred;
            const Expr p = clip_probability(shares / sum(shares, {axis}, true));
            const Expr alpha = tabulate(y.graph(), {std::ssize(alphas)}, [&](int64_t i) { return alphas[i]; });
            const Expr weights = pow(1 - p, gamma) * alpha;
            const Expr targets = weights * smoothed_classes(y, smoothing);
            return -sum(targets * log(p), {axis});
          },
          Loss::Labels::one_hot, from_logits, axis};
}

Loss read_categorical_crossentropy(Options& options) {
  const bool from_logits = options.flag("from_logits", false);
  const double smoothing = options.number("label_smoothing", 0, kZeroToOne);
  const int64_t axis = read_class_axis(options);
  return {[=](Expr y, Expr y_pred) {
            require_same_shape(y, y_pred);
            y = smoothed_classes(y, smoothing);
            const auto plain = [&](Expr p) { return -sum(times_log(y, p), {axis}); };
            // As in TensorFlow, the gradient is softmax(z) - y even for labels that do not sum to 1.
            const auto of_logits = [&](Expr z) {
              const Expr shifted = subtract_max(z, axis);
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
          Loss::Labels::one_hot, from_logits, axis};
}

Loss read_sparse_categorical_crossentropy(Options& options) {
  const bool from_logits = options.flag("from_logits", false);
  const std::optional<double> ignored = options.optional_number("ignore_class");
  const int64_t axis = read_class_axis(options);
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
              const Expr shifted = subtract_max(z, axis);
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
          Loss::Labels::ids, from_logits, axis, ignored};
}

// Zhang and Sabuncu (2018): from the crossentropy, as q goes to 0, to the absolute error at 1.
Loss read_generalized_crossentropy(Options& options) {
  const double q = options.number("q", 0.5, kZeroToBelowOne);
  if (q == 0) throw InputError("{}: found 0, expected a number between 0 and 1", options.key_of("q"));
  return {[=](Expr y_true, Expr y_pred) {
            const Expr ids = expand_dims(ids_for(y_true, y_pred, -1), -1);
            return (1 - pow(squeeze(take_along_axis(y_pred, ids, -1), {-1}), q)) / q;
          },
          Loss::Labels::ids};
}

// The forward algorithm of Graves and others (2006), over the labels with a blank before and after each.
Expr ctc_loss(Expr labels, Expr logits, Expr label_lengths, Expr logit_lengths, int64_t blank) {
  if (labels.rank() != 2 || logits.rank() != 3 || labels.shape()[0] != logits.shape()[0])
    throw InputError("found the shapes {} and {}, expected labels [batch, length] and logits [batch, time, classes]",
                     to_string(labels.shape()), to_string(logits.shape()));
  constexpr double kImpossible = -1e30;  // Finite, so that its gradient is 0 and not NaN.
  const int64_t batch = labels.shape()[0];
  const int64_t states = 2 * labels.shape()[1] + 1;
  const auto filler = static_cast<double>(blank);
  const Expr last = 2 * reshape(label_lengths, {batch, 1});
  const Expr duration = reshape(logit_lengths, {batch, 1});
  const Expr state = reshape(arange(labels.graph(), states), {1, states});
  const Expr spaced = pad(reshape(pad(expand_dims(labels, 2), 2, 1, 0, filler), {batch, states - 1}), 1, 0, 1, filler);
  const Expr symbols = where(state < last, spaced, filler);
  const auto moved = [&](Expr a, int64_t by) { return slice(pad(a, 1, by, 0, kImpossible), 1, 0, states); };
  const Expr may_skip = not_equal(symbols, moved(symbols, 2));  // Never from blank to blank, or within a double letter.
  const Expr scores = log_softmax(logits, -1);
  Expr paths = broadcast_to(where(state, kImpossible, 0), {batch, states});
  double time = 0;
  for (const Expr emitted : unstack(take_along_axis(scores, expand_dims(symbols, 1), 2), 1)) {
    const Expr skipping = where(may_skip, moved(paths, 2), kImpossible);
    const Expr arriving = logsumexp(stack({paths, moved(paths, 1), skipping}, 0), {0}) + emitted;
    paths = where(time++ < duration, arriving, paths);
  }
  const Expr ends = abs(state - last + 0.5) < 1;
  const Expr loss = -logsumexp(where(ends, paths, kImpossible), {1});
  return where(loss > -kImpossible / 2, HUGE_VAL, loss);
}

// Class 0 is the blank, and pads the labels.
Loss read_ctc(Options&) {
  return {[](Expr y_true, Expr y_pred) {
    const Expr lengths = sum(not_equal(y_true, 0), {-1});
    return ctc_loss(y_true, y_pred, lengths, full(y_true.graph(), lengths.shape(), HUGE_VAL), 0);
  }};
}

}  // namespace tapdbg
