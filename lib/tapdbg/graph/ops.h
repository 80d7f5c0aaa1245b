#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "tapdbg/graph/graph.h"
#include "tapdbg/kernels/kernels.h"

// The functions that add nodes to a graph. They follow NumPy, and a mismatch of shapes is an InputError that has both.
namespace tapdbg {

// Leaves.
Expr constant(Graph& graph, double number);
Expr constant(Graph& graph, Tensor tensor);
Expr integer_constant(Graph& graph, int64_t number);
Expr full(Graph& graph, const Shape& shape, double number);
// Reads whatever the tensor holds when a plan runs. Its owner must keep it at one address.
Expr input(Graph& graph, const std::shared_ptr<Tensor>& tensor);
// The same, for a tensor that gets this shape and type later, before any plan is made.
Expr input(Graph& graph, const std::shared_ptr<Tensor>& tensor, const Shape& shape, DType dtype);
// The number that a scalar constant was made from, before it was rounded to float32.
std::optional<double> literal_of(Expr a);
Expr uniform(Graph& graph, const Shape& shape);  // From [0, 1).
Expr normal(Graph& graph, const Shape& shape);

// An argument that may be a number, if another beside it is a tensor.
class Operand {
 public:
  Operand(Expr expr) : expr_(expr) {}
  Operand(double number) : number_(number) {}
  Expr expr() const { return expr_; }
  Expr in(Graph& graph) const { return expr_ ? expr_ : constant(graph, number_); }

 private:
  Expr expr_;
  double number_ = 0;
};

// Element-wise, with broadcasting. Counters stay int64 through + - * % and comparisons with whole numbers.
Expr apply(Map map, const std::vector<Operand>& operands);
Shape broadcast_shapes(const Shape& a, const Shape& b);
Expr broadcast_to(Expr a, const Shape& shape);
Expr to_float(Expr a);
Expr to_bool(Expr a);

inline Expr operator-(Expr a) { return apply(Map::negate, {a}); }
inline Expr operator+(Operand a, Operand b) { return apply(Map::add, {a, b}); }
inline Expr operator-(Operand a, Operand b) { return apply(Map::subtract, {a, b}); }
inline Expr operator*(Operand a, Operand b) { return apply(Map::multiply, {a, b}); }
inline Expr operator/(Operand a, Operand b) { return apply(Map::divide, {a, b}); }
inline Expr operator%(Operand a, Operand b) { return apply(Map::modulo, {a, b}); }
inline Expr operator<(Operand a, Operand b) { return apply(Map::less, {a, b}); }
inline Expr operator<=(Operand a, Operand b) { return apply(Map::less_equal, {a, b}); }
inline Expr operator>(Operand a, Operand b) { return b < a; }
inline Expr operator>=(Operand a, Operand b) { return b <= a; }
inline Expr equal(Operand a, Operand b) { return apply(Map::equal, {a, b}); }
inline Expr not_equal(Operand a, Operand b) { return apply(Map::not_equal, {a, b}); }
inline Expr maximum(Operand a, Operand b) { return apply(Map::maximum, {a, b}); }
inline Expr minimum(Operand a, Operand b) { return apply(Map::minimum, {a, b}); }
// If the bounds cross, the lower one wins, as in TensorFlow.
inline Expr clip(Expr a, Operand low, Operand high) { return maximum(minimum(a, high), low); }
inline Expr where(Expr condition, Operand a, Operand b) { return apply(Map::select, {condition, a, b}); }
inline Expr lerp(Operand from, Operand to, Operand share) { return apply(Map::lerp, {from, to, share}); }
inline Expr abs(Expr a) { return apply(Map::abs, {a}); }
inline Expr square(Expr a) { return apply(Map::square, {a}); }
inline Expr sqrt(Expr a) { return apply(Map::sqrt, {a}); }
inline Expr floor(Expr a) { return apply(Map::floor, {a}); }
inline Expr ceil(Expr a) { return -floor(-a); }
inline Expr round(Expr a) { return apply(Map::round, {a}); }  // Halves go to the even neighbour.
inline Expr sign(Expr a) { return apply(Map::sign, {a}); }
inline Expr is_finite(Expr a) { return apply(Map::is_finite, {a}); }
inline Expr exp(Expr a) { return apply(Map::exp, {a}); }
inline Expr expm1(Expr a) { return apply(Map::expm1, {a}); }
inline Expr log(Expr a) { return apply(Map::log, {a}); }
inline Expr log1p(Expr a) { return apply(Map::log1p, {a}); }
inline Expr sin(Expr a) { return apply(Map::sin, {a}); }
inline Expr cos(Expr a) { return apply(Map::cos, {a}); }
inline Expr tanh(Expr a) { return apply(Map::tanh, {a}); }
inline Expr sigmoid(Expr a) { return apply(Map::sigmoid, {a}); }
inline Expr softplus(Expr a) { return apply(Map::softplus, {a}); }
inline Expr normal_cdf(Expr a) { return apply(Map::normal_cdf, {a}); }
inline Expr erf(Expr a) { return apply(Map::erf, {a}); }
inline Expr erfinv(Expr a) { return apply(Map::erfinv, {a}); }
inline Expr arctan2(Operand y, Operand x) { return apply(Map::arctan2, {y, x}); }
inline Expr relu(Expr a) { return apply(Map::relu, {a}); }
Expr pow(Operand base, Operand exponent);

// Layout. A negative axis counts from the end.
using Axes = std::vector<int64_t>;
int64_t checked_axis(int64_t axis, const Shape& shape);
Axes checked_axes(Axes axes, const Shape& shape);  // Sorted.
Axes all_axes(Expr a);
Expr reshape(Expr a, Shape shape);  // One size may be -1.
Expr expand_dims(Expr a, int64_t axis);
Expr stop_gradient(Expr a);
Expr transpose(Expr a, const Axes& order);
// `count` entries along an axis, from `start`, `step` apart. They must lie within it.
Expr slice(Expr a, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
Expr concatenate(std::vector<Expr> parts, int64_t axis);

// Reductions.
Expr reduce(Reduction reduction, Expr a, const Axes& axes, bool keepdims = false);
inline Expr sum(Expr a, const Axes& axes, bool keepdims = false) { return reduce(Reduction::sum, a, axes, keepdims); }
inline Expr sum(Expr a) { return sum(a, all_axes(a)); }
Expr mean(Expr a, const Axes& axes, bool keepdims = false);
inline Expr mean(Expr a) { return mean(a, all_axes(a)); }
Expr variance(Expr a, const Axes& axes, bool keepdims = false);
Expr logsumexp(Expr a, const Axes& axes, bool keepdims = false);
// Sums away what broadcasting from `shape` added.
Expr sum_to(Expr a, const Shape& shape);
Expr cumsum(Expr a, int64_t axis);
Expr argmax(Expr a, int64_t axis);   // The first of equals; a NaN wins.
Expr argsort(Expr a, int64_t axis);  // Stable; NaNs go last.

// Indexing. An index that is out of range gives NaN.
Expr take(Expr a, Expr indices, int64_t axis);
Expr take_along_axis(Expr a, Expr indices, int64_t axis);
// The reverse of `take` along the first axis: sums the values of each index into a table of `length` entries. An index
// that is out of range is left out.
Expr scatter_add(Expr values, Expr indices, int64_t length);
Expr one_hot(Expr ids, int64_t classes);

Expr matmul(Expr a, Expr b);
// Either operand may be read with its last two axes swapped, which costs no copy. Their leading axes must be equal.
Expr matmul_transposed(Expr a, bool transpose_a, Expr b, bool transpose_b);

}  // namespace tapdbg
