#include <algorithm>
#include <cmath>

#include "tapdbg/graph/gradients.h"
#include "tapdbg/graph/linalg.h"
#include "tapdbg/lang/builtins.h"
#include "tapdbg/lang/formulas.h"

namespace tapdbg {
namespace {

Function unary(Expr (*function)(Expr)) {
  return {{"x"}, [function](const Call& call) { return function(call.x()); }};
}

Function binary(Expr (*function)(Operand, Operand)) {
  return {{"x1", "x2"}, [function](const Call& call) {
            const Expr first = call.tensor("x1");
            return function(first, call.tensor("x2"));
          }};
}

// If the bounds cross, the upper one wins, as in NumPy.
Expr clip_call(const Call& call) {
  if (!call.has("x_max")) return maximum(call.x(), call.tensor("x_min"));
  const Expr high = call.tensor("x_max");
  if (!call.has("x_min")) return minimum(call.x(), high);
  const Expr low = call.tensor("x_min");
  const bool ordered = literal_of(low) && literal_of(high) && literal_of(low) <= literal_of(high);
  return clip(call.x(), ordered || call.graph().numerics.clip_prefers_lower_bound() ? low : minimum(low, high), high);
}

// Euclid's algorithm takes at most 35 steps for whole numbers below 2^24.
Expr greatest_common_divisor(Operand first, Operand second) {
  Expr a = abs(first.expr());
  Expr b = abs(second.expr());
  for (int step = 0; step < 36; ++step) {
    const Expr remainder = where(b, a % maximum(b, 1), 0);
    a = where(b, b, a);
    b = remainder;
  }
  return a;
}

// Each order of a derivative multiplies its size, so the limit is met long before the graph's own.
void check_growth(Graph& graph, size_t size_before) {
  constexpr int kFreeOrder = 3;
  constexpr size_t kMostOperations = 20'000;
  if (graph.size() - size_before <= kMostOperations) return;
  int highest = 0;
  for (size_t id = size_before; id < graph.size(); ++id) {
    int order = 0;
    for (Expr node = graph[id]->differentiated; node; node = node->differentiated) ++order;
    highest = std::max(highest, order);
  }
  if (highest > kFreeOrder)
    throw InputError("this derivative of order {} takes {} operations; above order {} the limit is {}", highest,
                     graph.size() - size_before, kFreeOrder, kMostOperations);
}

Expr gradient_call(const Call& call) {
  const Expr a = call.tensor("a");
  const Expr b = call.tensor("b");
  const size_t size_before = call.graph().size();
  Gradients gradients(a);
  // In grad(f(x[0]), x[0]) the two slices are different values, and zeros would be a silent mistake.
  if (b->id > a->id && !gradients.reaches(b))
    throw InputError(
        "the first argument does not depend on the second; give the second a name, and compute the first from that "
        "name");
  const Expr gradient = gradients.of(b);
  check_growth(call.graph(), size_before);
  return gradient;
}

// A condition that is not known before the run is taken on trust.
Value require_call(const Call& call) {
  const Expr condition = call.tensor("condition");
  if (is_known(condition) && std::ranges::count(constant_values(condition), 0) > 0) {
    std::string shapes;
    for (const Expr shown : call.rest())
      shapes += (shapes.empty() ? "; found the shape " : " and ") + to_string(shown.shape());
    throw InputError("{}{}", call.text("message"), shapes);
  }
  return {};
}

// _choice(text, 'a', 'b'): the position of the text among the choices.
Expr choice_call(const Call& call) {
  std::vector<std::string> choices;
  for (const Call::Argument& argument : call.arguments())
    if (argument.parameter == "...") choices.push_back(argument.value.text);
  return constant(call.graph(), static_cast<double>(call.choice("text", choices)));
}

Value svd_call(const Call& call) {
  const auto [u, s, v] = svd(call.x());
  return Value::tuple({u, s, v});
}

FunctionTable basic_functions() {
  using C = const Call&;
  // clang-format off
  return {
      {"abs", unary(abs)}, {"exp", unary(exp)}, {"expm1", unary(expm1)}, {"log", unary(log)}, {"log1p", unary(log1p)},
      {"sqrt", unary(sqrt)}, {"square", unary(square)}, {"sin", unary(sin)}, {"cos", unary(cos)}, {"sign", unary(sign)},
      {"floor", unary(floor)}, {"ceil", unary(ceil)}, {"trunc", unary(trunc)}, {"rint", unary(round)},
      {"erf", unary(erf)}, {"erfinv", unary(erfinv)}, {"_normal_cdf", unary(normal_cdf)}, {"_softplus", unary(softplus)},
      {"isfinite", unary(is_finite)}, {"stop_gradient", unary(stop_gradient)},
      {"isnan", unary([](Expr x) { return not_equal(x, x); })},
      {"isinf", unary([](Expr x) { return equal(abs(x), HUGE_VAL); })},
      {"maximum", binary(maximum)}, {"minimum", binary(minimum)}, {"arctan2", binary(arctan2)},
      {"gcd", binary(greatest_common_divisor)},
      {"clip", {{"x", "x_min", "x_max"}, clip_call}},
      {"where", {{"condition", "x1", "x2"}, [](C c) { return where(c.tensor("condition"), c.tensor("x1"), c.tensor("x2")); }}},
      {"cast", {{"x", "dtype"}, [](C c) { return cast(c.x(), c.text("dtype")); }}},

      {"einsum", {{"subscripts", "...", "optimize"}, [](C c) { return einsum(c.text("subscripts"), c.rest()); }}},
      {"_solve", {{"a", "b"}, [](C c) { return solve(c.tensor("a"), c.tensor("b")); }}},
      {"det", unary(determinant)}, {"_determinant_sign", unary(determinant_sign)},
      {"_log_abs_determinant", unary(log_abs_determinant)}, {"_cholesky", unary(cholesky)},
      {"_orthonormal_basis", unary(orthonormal_basis)}, {"_completed_basis", unary(completed_basis)},
      {"_svd", {{"x"}, svd_call}},
      {"eigh", {{"x"}, [](C c) {
        const auto [values, vectors] = eigh(c.x());
        return Value::tuple({values, vectors}, {"eigenvalues", "eigenvectors"}); }}},
      {"lu_factor", {{"x"}, [](C c) {
        const auto [factors, rows] = lu_factor(c.x());
        return Value::tuple({factors, argsort(rows, -1)}); }}},

      {"grad", {{"a", "b"}, gradient_call}},
      {"uniform", {{"shape", "minval", "maxval"}, [](C c) {
        const Expr share = uniform(c.graph(), c.integers("shape"));
        const Expr high = c.tensor("maxval", 1);
        return lerp(c.tensor("minval", 0), high, share); }}},
      {"normal", {{"shape", "mean", "stddev"}, [](C c) {
        const Expr draw = normal(c.graph(), c.integers("shape"));
        const Expr scaled = draw * c.tensor("stddev", 1);
        return scaled + c.tensor("mean", 0); }}},

      // For formulas.
      {"_require", {{"condition", "message", "..."}, require_call}},
      {"_choice", {{"text", "..."}, choice_call}},
      {"_is_known", unary([](Expr x) { return constant(x.graph(), is_known(x) ? 1 : 0); })},
      {"_tuple", {{"..."}, [](C c) { return Value::tuple(c.rest()); }}},
  };
  // clang-format on
}

}  // namespace

const Scope& builtin_functions() {
  static const Scope& functions = []() -> const Scope& {
    static Scope scope(nullptr, Scope::Kind::builtin);
    for (const auto table : {basic_functions, array_functions, reduction_functions, lookup_functions})
      for (auto& [name, function] : table()) scope.define_function(name, std::move(function));
    define_formulas(scope, builtin_formulas());
    return scope;
  }();
  return functions;
}

}  // namespace tapdbg
