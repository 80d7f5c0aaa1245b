#include "tapdbg/nn/losses.h"

#include <numbers>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/arrays.h"
#include "tapdbg/nn/axes.h"
#include "tapdbg/nn/crossentropies.h"

namespace tapdbg {
namespace {

// The mean, over the last axis, of a function of each element.
Loss elementwise_loss(const std::function<Expr(Expr, Expr)>& term) {
  return {[term](Expr y_true, Expr y_pred) {
    match_ranks(y_true, y_pred);
    const Expr terms = term(y_true, y_pred);
    return terms.rank() == 0 ? terms : mean(terms, {-1});
  }};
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

Expr squared_hinge(Expr y_true, Expr y_pred) { return square(hinge(y_true, y_pred)); }

Expr categorical_hinge(Expr y_true, Expr y_pred) {
  match_ranks(y_true, y_pred);
  const Expr right = sum(y_true * y_pred, {-1});
  return maximum(reduce(Reduction::max, (1 - y_true) * y_pred, {-1}) - right + 1, 0);
}

Expr percentage_error(Expr y_true, Expr y_pred) {
  const Expr size = maximum(abs(y_true), kLossEpsilon);
  return 100 * abs((y_true - y_pred) / size);
}

Expr squared_log_error(Expr y_true, Expr y_pred) {
  const Expr wanted = log1p(maximum(y_true, kLossEpsilon));
  return square(log1p(maximum(y_pred, kLossEpsilon)) - wanted);
}

// One less the overlap, as a share of itself and of what is missed and what is too much. By default the sums take in
// the whole batch.
Loss overlap_loss(Options& options, double missed_weight, double extra_weight, double epsilon) {
  const Axes given = read_axes(options, std::nullopt);
  return {[=](Expr y_true, Expr y_pred) {
    match_ranks(y_true, y_pred);
    const Expr both = y_true * y_pred;
    const Axes axes = given.empty() ? all_axes(both) : given;
    const Expr overlap = sum(both, axes);
    const Expr missed = missed_weight * sum(y_true - both, axes);
    const Expr extra = extra_weight * sum(y_pred - both, axes);
    return 1 - overlap / (overlap + missed + extra + epsilon);
  }};
}

Loss read_dice(Options& options) { return overlap_loss(options, 0.5, 0.5, kLossEpsilon / 2); }

Loss read_tversky(Options& options) {
  const double alpha = options.number("alpha", 0.5);
  return overlap_loss(options, alpha, options.number("beta", 0.5), kLossEpsilon);
}

// Sun and others (2020): draws together the embeddings of one class in the batch, and pushes the others away.
Loss read_circle(Options& options) {
  const double gamma = options.number("gamma", 80);
  const double margin = options.number("margin", 0.4);
  const bool remove_diagonal = options.flag("remove_diagonal", true);
  const auto terms = [=](Expr y_true, Expr y_pred) {
    const Expr ids = reshape(ids_for(y_true, y_pred, -1), {-1, 1});
    const Expr same = equal(ids, reshape(ids, {1, -1}));
    const Expr distances = maximum(1 - matmul_transposed(y_pred, false, y_pred, true), 0);
    const auto side = [&](Expr pairs, Expr weights, Expr excess) {
      constexpr double kNoPair = -1e30;  // Finite, so that its gradient is 0 and not NaN.
      return logsumexp(where(pairs, gamma * maximum(weights, 0) * excess, kNoPair), {1});
    };
    const Expr friends = remove_diagonal ? same - eye(ids.graph(), ids.size(), ids.size()) : same;
    const Expr too_far = distances - margin;
    const Expr pull = side(friends, margin + distances, too_far);
    const Expr strangers = 1 - same;
    const Expr too_near = 1 - margin - distances;
    return softplus(pull + side(strangers, 1 + margin - distances, too_near));
  };
  return {.terms = terms, .skips_zeros = true};
}

Expr kl_divergence(Expr y_true, Expr y_pred) {
  match_ranks(y_true, y_pred);
  const Expr p = clip(y_true, kLossEpsilon, 1);
  return sum(p * log(p / clip(y_pred, kLossEpsilon, 1)), {-1});
}

Loss read_cosine_similarity(Options& options) {
  return {[axis = read_class_axis(options)](Expr y_true, Expr y_pred) {
    match_ranks(y_true, y_pred);
    const auto unit = [&](Expr a) {
      return a / sqrt(maximum(sum(square(a), {axis}, true), kLossEpsilon * kLossEpsilon));
    };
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
Expr poisson(Expr y_true, Expr y_pred) { return y_pred - y_true * log(y_pred + kLossEpsilon); }
Loss read_kl_divergence(Options&) { return {kl_divergence}; }
Loss read_categorical_hinge(Options&) { return {categorical_hinge}; }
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
                  {{"mean_absolute_percentage_error", "mape"}, any_loss<read_elementwise<percentage_error>>},
                  {{"mean_squared_logarithmic_error", "msle"}, any_loss<read_elementwise<squared_log_error>>},
                  {{"huber"}, any_loss<read_huber>},
                  {{"log_cosh"}, any_loss<read_elementwise<log_cosh>>},
                  {{"binary_crossentropy", "bce"}, any_loss<read_binary_crossentropy>},
                  {{"categorical_crossentropy"}, any_loss<read_categorical_crossentropy>},
                  {{"sparse_categorical_crossentropy"}, any_loss<read_sparse_categorical_crossentropy>},
                  {{"binary_focal_crossentropy"}, any_loss<read_binary_focal_crossentropy>},
                  {{"categorical_focal_crossentropy"}, any_loss<read_categorical_focal_crossentropy>},
                  {{"categorical_generalized_cross_entropy"}, any_loss<read_generalized_crossentropy>},
                  {{"ctc"}, any_loss<read_ctc>},
                  {{"hinge"}, any_loss<read_elementwise<hinge>>},
                  {{"squared_hinge"}, any_loss<read_elementwise<squared_hinge>>},
                  {{"categorical_hinge"}, any_loss<read_categorical_hinge>},
                  {{"kl_divergence", "kld"}, any_loss<read_kl_divergence>},
                  {{"poisson"}, any_loss<read_elementwise<poisson>>},
                  {{"cosine_similarity"}, any_loss<read_cosine_similarity>},
                  {{"dice"}, any_loss<read_dice>},
                  {{"tversky"}, any_loss<read_tversky>},
                  {{"circle"}, any_loss<read_circle>},
                  {{"lovasz_softmax"}, any_loss<read_lovasz_softmax>},
              });
  return catalog;
}

}  // namespace tapdbg
