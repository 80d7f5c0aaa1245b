#pragma once

#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "tapdbg/graph/ops.h"

// NumPy's ways to make and rearrange arrays, composed from the primitives of ops.h.
namespace tapdbg {

// A constant whose elements, in row-major order, are value(0), value(1), and so on.
Expr tabulate(Graph& graph, const Shape& shape, const std::function<double(int64_t)>& value);
Expr arange(Graph& graph, int64_t count);  // 0, 1, ..., count - 1.
// Bools of the shape [rows, columns], which hold on and below the diagonal that starts in column `diagonal`.
Expr lower_triangle(Graph& graph, int64_t rows, int64_t columns, int64_t diagonal = 0);
Expr eye(Graph& graph, int64_t rows, int64_t columns, int64_t diagonal = 0);  // Bools too.

// To a type by its name in Keras. An integer type drops the fraction, and the result stays float32.
Expr cast(Expr a, std::string_view dtype);
Expr trunc(Expr a);

Expr squeeze(Expr a, const Axes& axes);
// Like transpose, but it copies nothing where only axes of size 1 move.
Expr permute(Expr a, const Axes& order);
Expr moveaxis(Expr a, const Axes& sources, const Axes& destinations);
inline Expr moveaxis(Expr a, int64_t source, int64_t destination) {
  return moveaxis(a, Axes{source}, Axes{destination});
}
Expr swapaxes(Expr a, int64_t first, int64_t second);
// The given axes as one axis, which comes last.
Expr merge_axes_last(Expr a, const Axes& axes);

Expr stack(std::vector<Expr> parts, int64_t axis);
// One entry along an axis, without that axis.
Expr entry_at(Expr a, int64_t axis, int64_t position);
Expr flip(Expr a, int64_t axis);
Expr roll(Expr a, int64_t shift, int64_t axis);
Expr tile(Expr a, Shape repeats);
Expr repeat(Expr a, int64_t times, int64_t axis);  // Each entry, several times in a row.
// The two axes are replaced by a last one, which runs along a diagonal.
Expr diagonal(Expr a, int64_t offset, int64_t row_axis, int64_t column_axis);

// What lies beyond the edges of a b c d.
enum class Border : uint8_t {
  reflect,    // c b | a b c d | c b
  symmetric,  // b a | a b c d | d c
  edge,       // a a | a b c d | d d
  wrap,       // c d | a b c d | a b
};
// The entry that a position stands for, on an axis of `size` entries. Positions are whole numbers.
Expr within_border(Expr positions, int64_t size, Border border);
// Adds entries before and after those of one axis.
Expr pad(Expr a, int64_t axis, int64_t before, int64_t after, Operand value = 0.0);
Expr pad(Expr a, int64_t axis, int64_t before, int64_t after, Border border);

// numpy.einsum, with `...`, broadcasting and repeated letters. Operands are contracted from left to right, each pair
// as one matrix product whose sum runs over the shared letters in the order in which the left operand has them.
Expr einsum(std::string_view equation, const std::vector<Expr>& operands);

}  // namespace tapdbg
