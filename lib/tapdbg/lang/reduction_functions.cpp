#include <cmath>
#include <tuple>

#include "tapdbg/graph/normalization.h"
#include "tapdbg/lang/builtins.h"

namespace tapdbg {
namespace {

Function reduction(Expr (*function)(Expr, const Axes&, bool)) {
  return {{"x", "axis", "keepdims"},
          [function](const Call& call) { return function(call.x(), call.axes(), call.flag("keepdims")); }};
}

// The shape of "x", with sizes of 1 along "axis".
Shape kept_shape(Expr x, const Axes& axes) {
  Shape shape = x.shape();
  for (const int64_t axis : checked_axes(axes, shape)) shape[axis] = 1;
  return shape;
}

// What a reduction of "x" gives, in the shape that "axis" and "keepdims" ask for.
Expr with_reduced_shape(Expr result, Expr x, const Axes& axes, bool keepdims) {
  const Shape shape = kept_shape(x, axes);
  const Expr kept = reshape(result, shape);
  return keepdims ? kept : squeeze(kept, axes);
}

Expr normalized_call(const Call& call) {
  const Expr offset = call.has("offset") ? call.tensor("offset") : Expr();
  const Expr centre = to_float(call.tensor("mean"));
  const Expr scale = call.tensor("scale");
  return normalized(call.x(), centre, scale, offset);
}

Expr variance_call(const Call& call) {
  const Expr x = call.x();
  const Axes axes = call.axes();
  if (!call.has("mean")) return variance(x, axes, call.flag("keepdims"));
  const Expr centre = reshape(to_float(call.tensor("mean")), kept_shape(x, axes));
  return with_reduced_shape(variance_about(x, centre, axes), x, axes, call.flag("keepdims"));
}

Function extreme(Reduction kind) {
  return {{"x", "axis", "keepdims", "initial"}, [kind](const Call& call) {
            const Expr x = call.x();
            const Axes axes = call.axes();
            if (!call.has("initial")) return reduce(kind, x, axes, call.flag("keepdims"));
            const Expr rows = pad(to_float(merge_axes_last(x, axes)), -1, 0, 1, call.tensor("initial"));
            return with_reduced_shape(reduce(kind, rows, {-1}), x, axes, call.flag("keepdims"));
          }};
}

// Multiplies the two halves of each row until one element is left. Unlike a quotient, its gradient is right at zeros.
Expr product(Expr x, const Axes& axes, bool keepdims) {
  Expr rows = to_float(merge_axes_last(x, axes));
  if (rows.shape().back() == 0) rows = pad(rows, -1, 0, 1, 1.0);
  while (rows.shape().back() > 1) {
    rows = pad(rows, -1, 0, rows.shape().back() % 2, 1.0);
    const int64_t half = rows.shape().back() / 2;
    const Expr first = slice(rows, -1, 0, half);
    rows = first * slice(rows, -1, half, half);
  }
  return with_reduced_shape(rows, x, axes, keepdims);
}

// Each pass doubles the number of earlier entries that an entry takes in.
Expr cumulative_product(Expr x, int64_t axis) {
  const int64_t size = x.shape()[checked_axis(axis, x.shape())];
  x = to_float(x);
  for (int64_t reach = 1; reach < size; reach *= 2) x = x * pad(slice(x, axis, 0, size - reach), axis, reach, 0, 1.0);
  return x;
}

Function cumulative(Expr (*function)(Expr, int64_t)) {
  return {{"x", "axis", "dtype"}, [function](const Call& call) {
            auto [x, axis] = along_axis(call);
            return function(call.has("dtype") ? cast(x, call.text("dtype")) : x, axis);
          }};
}

// These work on the last axis, unless told None.
std::pair<Expr, int64_t> sorted_axis(const Call& call) {
  return call.is_none("axis") ? along_axis(call) : std::pair(call.x(), call.integer("axis", -1));
}

Expr position_of_extreme(const Call& call, double direction) {
  const auto [x, axis] = along_axis(call);
  const Expr position = argmax(direction > 0 ? x : -x, axis);
  if (!call.flag("keepdims")) return position;
  return call.has("axis") ? expand_dims(position, axis) : reshape(position, Shape(call.x().rank(), 1));
}

Expr vector_norm(const Call& call) {
  const Expr x = call.x();
  const Axes axes = call.axes();
  const bool keepdims = call.flag("keepdims");
  const double order = call.number("ord", 2);
  if (order == 2) return sqrt(sum(square(x), axes, keepdims));
  if (order == 1) return sum(abs(x), axes, keepdims);
  if (order == 0) return sum(to_bool(x), axes, keepdims);
  if (std::isinf(order)) return reduce(order > 0 ? Reduction::max : Reduction::min, abs(x), axes, keepdims);
  return pow(sum(pow(abs(x), order), axes, keepdims), 1 / order);
}

// Equal values keep their order. A NaN counts as the largest, so that it shows.
Value top_k(const Call& call) {
  const Expr x = call.x();
  const int64_t k = call.integer("k");
  const int64_t size = x.shape()[checked_axis(-1, x.shape())];
  if (k < 0 || k > size)
    throw InputError("found k={}, expected 0 to {} for the shape {}", k, size, to_string(x.shape()));
  const Expr rising = static_cast<double>(size - 1) - argsort(flip(x, -1), -1);
  const Expr indices = slice(rising, -1, size - 1, k, -1);
  return Value::tuple({take_along_axis(x, indices, -1), indices}, {"values", "indices"});
}

}  // namespace

std::pair<Expr, int64_t> along_axis(const Call& call) {
  return call.has("axis") ? std::pair(call.x(), call.integer("axis")) : std::pair(reshape(call.x(), {-1}), int64_t{0});
}

FunctionTable reduction_functions() {
  using C = const Call&;
  // clang-format off
  return {
      {"sum", reduction(sum)}, {"mean", reduction(mean)}, {"var", {{"x", "axis", "keepdims", "mean"}, variance_call}}, {"_prod", reduction(product)},
      {"logsumexp", reduction(logsumexp)}, {"max", extreme(Reduction::max)}, {"min", extreme(Reduction::min)},
      {"std", reduction([](Expr x, const Axes& axes, bool keep) { return sqrt(variance(x, axes, keep)); })},
      {"any", reduction([](Expr x, const Axes& axes, bool keep) { return sum(to_bool(x), axes, keep) > 0; })},
      {"all", reduction([](Expr x, const Axes& axes, bool keep) { return equal(sum(equal(x, 0), axes, keep), 0); })},
      {"_vector_norm", {{"x", "ord", "axis", "keepdims"}, vector_norm}},
      {"_normalized", {{"x", "mean", "scale", "offset"}, normalized_call}},
      {"_merge_axes_last", {{"x", "axis"}, [](C c) { return merge_axes_last(c.x(), c.axes()); }}},
      {"argmax", {{"x", "axis", "keepdims"}, [](C c) { return position_of_extreme(c, 1); }}},
      {"argmin", {{"x", "axis", "keepdims"}, [](C c) { return position_of_extreme(c, -1); }}},
      {"cumsum", cumulative(cumsum)}, {"cumprod", cumulative(cumulative_product)},
      {"argsort", {{"x", "axis"}, [](C c) { return std::apply(argsort, sorted_axis(c)); }}},
      {"sort", {{"x", "axis"}, [](C c) {
        const auto [x, axis] = sorted_axis(c);
        return take_along_axis(x, argsort(x, axis), axis); }}},
      {"top_k", {{"x", "k", "sorted"}, top_k}},
  };
  // clang-format on
}

}  // namespace tapdbg
