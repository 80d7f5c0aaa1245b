#include <algorithm>
#include <cmath>

#include "tapdbg/graph/gradients.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/call.h"
#include "tapdbg/lang/scope.h"

// The functions of keras.ops, composed from the graph's primitives. Activations and losses are added by nn.
namespace tapdbg {
namespace {

Function unary(Expr (*function)(Expr)) {
  return {{"x"}, [function](const Call& call) { return function(call.x()); }};
}

Function binary(Expr (*function)(Operand, Operand)) {
  return {{"x1", "x2"}, [function](const Call& call) { return function(call.tensor("x1"), call.tensor("x2")); }};
}

Function reduction(Expr (*function)(Expr, const Axes&, bool)) {
  return {{"x", "axis", "keepdims"},
          [function](const Call& call) { return function(call.x(), call.axes(), call.flag("keepdims")); }};
}

// Without an axis, these work on the flattened tensor.
std::pair<Expr, int64_t> along_axis(const Call& call) {
  return call.has("axis") ? std::pair(call.x(), call.integer("axis")) : std::pair(reshape(call.x(), {-1}), int64_t{0});
}

// These work on the last axis, unless told None.
std::pair<Expr, int64_t> sorted_axis(const Call& call) {
  return call.is_none("axis") ? along_axis(call) : std::pair(call.x(), call.integer("axis", -1));
}

Expr one_hot_call(const Call& call) {
  const Expr encoded = one_hot(call.x(), call.integer("num_classes"));
  const int64_t axis = checked_axis(call.integer("axis", -1), encoded.shape());
  Axes order = all_axes(encoded);
  std::rotate(order.begin() + axis, order.end() - 1, order.end());
  return axis == encoded.rank() - 1 ? encoded : transpose(encoded, order);
}

Expr position_of_extreme(const Call& call, double direction) {
  const auto [x, axis] = along_axis(call);
  const Expr position = argmax(direction > 0 ? x : -x, axis);
  if (!call.flag("keepdims")) return position;
  return call.has("axis") ? expand_dims(position, axis) : reshape(position, Shape(call.x().rank(), 1));
}

Expr norm(const Call& call) {
  const Expr x = call.x();
  const Axes axes = call.axes();
  const bool keepdims = call.flag("keepdims");
  const double order = call.number("ord", 2);
  if (call.has("ord") && axes.size() > 1)
    throw InputError("with `ord`, give one axis: norms of matrices are not supported");
  if (order == 2) return sqrt(sum(square(x), axes, keepdims));
  if (order == 1) return sum(abs(x), axes, keepdims);
  if (order == 0) return sum(to_bool(x), axes, keepdims);
  if (std::isinf(order)) return reduce(order > 0 ? Reduction::max : Reduction::min, abs(x), axes, keepdims);
  return pow(sum(pow(abs(x), order), axes, keepdims), 1 / order);
}

Expr clip_call(const Call& call) {
  const Expr capped = call.has("x_max") ? minimum(call.x(), call.tensor("x_max")) : call.x();
  return call.has("x_min") || !call.has("x_max") ? maximum(capped, call.tensor("x_min")) : capped;
}

Expr transpose_call(const Call& call) {
  Axes reversed = all_axes(call.x());
  std::ranges::reverse(reversed);
  return transpose(call.x(), call.has("axes") ? call.integers("axes") : reversed);
}

Expr gradient_call(const Call& call) {
  const Expr a = call.tensor("a");
  const Expr b = call.tensor("b");
  Gradients gradients(a);
  // In grad(f(x[0]), x[0]) the two slices are different values, and zeros would be a silent mistake.
  if (b->id > a->id && !gradients.reaches(b))
    throw InputError(
        "the first argument does not depend on the second; give the second a name, and compute the first from that "
        "name");
  return gradients.of(b);
}

Scope make_builtin_functions() {
  using C = const Call&;
  Scope scope;
  // clang-format off
  for (auto& [name, function] : std::vector<std::pair<std::string, Function>>{
      {"abs", unary(abs)}, {"exp", unary(exp)}, {"log", unary(log)}, {"log1p", unary(log1p)}, {"sqrt", unary(sqrt)},
      {"square", unary(square)}, {"sin", unary(sin)}, {"cos", unary(cos)}, {"sign", unary(sign)},
      {"floor", unary(floor)}, {"isfinite", unary(is_finite)}, {"stop_gradient", unary(stop_gradient)},
      {"isnan", unary([](Expr x) { return not_equal(x, x); })},
      {"isinf", unary([](Expr x) { return equal(abs(x), HUGE_VAL); })},
      {"zeros_like", unary([](Expr x) { return full(x.graph(), x.shape(), 0); })},
      {"ones_like", unary([](Expr x) { return full(x.graph(), x.shape(), 1); })},
      {"maximum", binary(maximum)}, {"minimum", binary(minimum)},
      {"clip", {{"x", "x_min", "x_max"}, clip_call}},
      {"where", {{"condition", "x1", "x2"}, [](C c) { return where(c.tensor("condition"), c.tensor("x1"), c.tensor("x2")); }}},

      {"sum", reduction(sum)}, {"mean", reduction(mean)}, {"var", reduction(variance)},
      {"logsumexp", reduction(logsumexp)},
      {"std", reduction([](Expr x, const Axes& axes, bool keep) { return sqrt(variance(x, axes, keep)); })},
      {"max", reduction([](Expr x, const Axes& axes, bool keep) { return reduce(Reduction::max, x, axes, keep); })},
      {"min", reduction([](Expr x, const Axes& axes, bool keep) { return reduce(Reduction::min, x, axes, keep); })},
      {"any", reduction([](Expr x, const Axes& axes, bool keep) { return sum(to_bool(x), axes, keep) > 0; })},
      {"all", reduction([](Expr x, const Axes& axes, bool keep) { return equal(sum(equal(x, 0), axes, keep), 0); })},
      {"norm", {{"x", "ord", "axis", "keepdims"}, norm}},
      {"argmax", {{"x", "axis", "keepdims"}, [](C c) { return position_of_extreme(c, 1); }}},
      {"argmin", {{"x", "axis", "keepdims"}, [](C c) { return position_of_extreme(c, -1); }}},
      {"cumsum", {{"x", "axis"}, [](C c) { return std::apply(cumsum, along_axis(c)); }}},
      {"argsort", {{"x", "axis"}, [](C c) { return std::apply(argsort, sorted_axis(c)); }}},
      {"sort", {{"x", "axis"}, [](C c) {
        const auto [x, axis] = sorted_axis(c);
        return take_along_axis(x, argsort(x, axis), axis); }}},

      {"take", {{"x", "indices", "axis"}, [](C c) {
        const auto [x, axis] = along_axis(c);
        return take(x, c.tensor("indices"), axis); }}},
      {"take_along_axis", {{"x", "indices", "axis"}, [](C c) {
        const auto [x, axis] = along_axis(c);
        return take_along_axis(x, c.tensor("indices"), axis); }}},
      {"one_hot", {{"x", "num_classes", "axis"}, one_hot_call}},
      {"concatenate", {{"xs", "axis"}, [](C c) { return concatenate(c.tensors("xs"), c.integer("axis", 0)); }}},
      {"stack", {{"x", "axis"}, [](C c) { return stack(c.tensors("x"), c.integer("axis", 0)); }}},
      {"reshape", {{"x", "newshape"}, [](C c) { return reshape(c.x(), c.integers("newshape")); }}},
      {"transpose", {{"x", "axes"}, transpose_call}},

      {"grad", {{"a", "b"}, gradient_call}},
      {"uniform", {{"shape", "minval", "maxval"}, [](C c) {
        return lerp(c.tensor("minval", 0), c.tensor("maxval", 1), uniform(c.graph(), c.integers("shape"))); }}},
      {"normal", {{"shape", "mean", "stddev"}, [](C c) {
        return normal(c.graph(), c.integers("shape")) * c.tensor("stddev", 1) + c.tensor("mean", 0); }}},
  }) scope.define_function(name, std::move(function));
  // clang-format on
  return scope;
}

}  // namespace

const Scope& builtin_functions() {
  static const Scope scope = make_builtin_functions();
  return scope;
}

}  // namespace tapdbg
