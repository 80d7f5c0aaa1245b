#include "tapdbg/graph/arrays.h"

#include <algorithm>
#include <array>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/transposes.h"

namespace tapdbg {
namespace {

// How far each element of a matrix lies to the right of the main diagonal.
Expr diagonal_numbers(Graph& graph, int64_t rows, int64_t columns) {
  const Expr row = expand_dims(arange(graph, rows), 1);
  return arange(graph, columns) - row;
}

void check_widths(int64_t before, int64_t after) {
  if (std::min(before, after) < 0 || std::max(before, after) > kMaxElements)
    throw InputError("cannot pad by ({}, {}); expected widths from 0 to {}", before, after, kMaxElements);
}

}  // namespace

Expr tabulate(Graph& graph, const Shape& shape, const std::function<double(int64_t)>& value) {
  constexpr int64_t kLargest = int64_t{1} << 26;  // It is filled while the graph is built.
  if (element_count(shape) > kLargest)
    throw InputError("a constant of the shape {} is too large; the limit is {} elements", to_string(shape), kLargest);
  Tensor tensor(shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.floats()[i] = static_cast<float>(value(i));
  return constant(graph, std::move(tensor));
}

Expr arange(Graph& graph, int64_t count) {
  return tabulate(graph, {count}, [](int64_t i) { return static_cast<double>(i); });
}

Expr lower_triangle(Graph& graph, int64_t rows, int64_t columns, int64_t diagonal) {
  return diagonal_numbers(graph, rows, columns) <= static_cast<double>(diagonal);
}

Expr eye(Graph& graph, int64_t rows, int64_t columns, int64_t diagonal) {
  return equal(diagonal_numbers(graph, rows, columns), static_cast<double>(diagonal));
}

Expr trunc(Expr a) {
  const Expr whole = floor(abs(a));
  return sign(a) * whole;
}

Expr cast(Expr a, std::string_view dtype) {
  constexpr std::array kFloats{"float32", "float", "float64", "double"};
  constexpr std::array kIntegers{"int", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"};
  if (dtype == "bool") return to_bool(a);
  if (std::ranges::find(kFloats, dtype) != kFloats.end()) return to_float(a);
  if (std::ranges::find(kIntegers, dtype) == kIntegers.end())
    throw InputError("cannot compute in the type '{}'; expected float32, bool, or an integer type such as int32",
                     dtype);
  if (a.dtype() == DType::int64) return a;
  return a.dtype() == DType::boolean ? to_float(a) : trunc(a) + 0;  // Adding 0 turns -0 into 0.
}

Expr squeeze(Expr a, const Axes& axes) {
  const Axes sorted = checked_axes(axes, a.shape());
  Shape shape;
  for (int64_t axis = 0; axis < a.rank(); ++axis) {
    if (!std::ranges::binary_search(sorted, axis)) {
      shape.push_back(a.shape()[axis]);
    } else if (a.shape()[axis] != 1) {
      throw InputError("axis {} of the shape {} cannot be squeezed, since its size is not 1", axis,
                       to_string(a.shape()));
    }
  }
  return reshape(a, shape);
}

Expr moveaxis(Expr a, const Axes& sources, const Axes& destinations) {
  const Axes moved = checked_axes(sources, a.shape());
  if (checked_axes(destinations, a.shape()).size() != moved.size())
    throw InputError("the axes {} cannot move to {}: their numbers differ", to_string(sources),
                     to_string(destinations));
  Axes order(a.rank(), -1);
  for (size_t i = 0; i < sources.size(); ++i)
    order[checked_axis(destinations[i], a.shape())] = checked_axis(sources[i], a.shape());
  for (const int64_t axis : all_axes(a))
    if (!std::ranges::binary_search(moved, axis)) *std::ranges::find(order, -1) = axis;
  return permute(a, order);
}

Expr swapaxes(Expr a, int64_t first, int64_t second) {
  Axes order = all_axes(a);
  std::swap(order[checked_axis(first, a.shape())], order[checked_axis(second, a.shape())]);
  return permute(a, order);
}

Expr merge_axes_last(Expr a, const Axes& axes) {
  const Axes sorted = checked_axes(axes, a.shape());
  const Axes all = all_axes(a);
  const Expr moved = moveaxis(a, sorted, Axes(all.end() - std::ssize(sorted), all.end()));
  const auto merged = moved.shape().end() - std::ssize(sorted);
  Shape shape(moved.shape().begin(), merged);
  shape.push_back(element_count(Shape(merged, moved.shape().end())));
  return reshape(moved, shape);
}

Expr stack(std::vector<Expr> parts, int64_t axis) {
  for (const Expr part : parts)
    if (part.shape() != parts[0].shape())
      throw InputError("the shapes {} and {} differ, so they cannot be stacked", to_string(parts[0].shape()),
                       to_string(part.shape()));
  for (Expr& part : parts) part = expand_dims(part, axis);
  return concatenate(std::move(parts), axis);
}

Expr entry_at(Expr a, int64_t axis, int64_t position) { return squeeze(slice(a, axis, position, 1), {axis}); }

Expr flip(Expr a, int64_t axis) {
  const int64_t size = a.shape()[checked_axis(axis, a.shape())];
  return size <= 1 ? a : slice(a, axis, size - 1, size, -1);
}

Expr roll(Expr a, int64_t shift, int64_t axis) {
  const int64_t size = a.shape()[checked_axis(axis, a.shape())];
  if (size == 0 || shift % size == 0) return a;
  const int64_t wrapped = (shift % size + size) % size;
  return concatenate({slice(a, axis, size - wrapped, wrapped), slice(a, axis, 0, size - wrapped)}, axis);
}

namespace {

// Copies of all that lies along an axis (`whole`), or of each of its entries.
Expr repeated_along(Expr a, int64_t axis, int64_t times, bool whole) {
  if (times < 0 || times > kMaxElements)
    throw InputError("cannot repeat {} times; expected a number from 0 to {}", times, kMaxElements);
  if (const auto deferred = Layout::of_deferred(a))
    return deferred->shown(repeated_along(deferred->stored(a), deferred->axis(axis), times, whole));
  const std::span sizes(a.shape());
  const int64_t outer = element_count(sizes.first(whole ? axis : axis + 1));
  const int64_t inner = element_count(sizes.subspan(whole ? axis : axis + 1));
  const Expr copies = broadcast_to(reshape(a, {outer, 1, inner}), {outer, times, inner});
  Shape shape = a.shape();
  shape[axis] = element_count(Shape{shape[axis], times});
  return reshape(copies, shape);
}

}  // namespace

Expr tile(Expr a, Shape repeats) {
  while (a.rank() < std::ssize(repeats)) a = expand_dims(a, 0);
  repeats.insert(repeats.begin(), a.rank() - repeats.size(), 1);
  for (int64_t axis = a.rank(); axis-- > 0;)
    if (repeats[axis] != 1) a = repeated_along(a, axis, repeats[axis], true);
  return a;
}

Expr repeat(Expr a, int64_t times, int64_t axis) {
  axis = checked_axis(axis, a.shape());
  return times == 1 ? a : repeated_along(a, axis, times, false);
}

Expr diagonal(Expr a, int64_t offset, int64_t row_axis, int64_t column_axis) {
  const Expr matrices = moveaxis(a, {row_axis, column_axis}, {-2, -1});
  const int64_t rows = matrices.shape()[a.rank() - 2];
  const int64_t columns = matrices.shape().back();
  const int64_t row = std::clamp<int64_t>(-offset, 0, rows);
  const int64_t column = std::clamp<int64_t>(offset, 0, columns);
  return slice(merge_axes_last(matrices, {-2, -1}), -1, row * columns + column, std::min(rows - row, columns - column),
               columns + 1);
}

Expr within_border(Expr positions, int64_t size, Border border) {
  const auto length = static_cast<double>(size);
  if (border == Border::edge || size == 1) return clip(positions, 0, length - 1);
  if (border == Border::wrap) return positions % length;
  const double period = border == Border::reflect ? 2 * length - 2 : 2 * length;
  const Expr phase = positions % period;
  return minimum(phase, (border == Border::reflect ? period : period - 1) - phase);
}

Expr pad(Expr a, int64_t axis, int64_t before, int64_t after, Operand value) {
  check_widths(before, after);
  axis = checked_axis(axis, a.shape());
  if (before == 0 && after == 0) return a;
  const Expr number = value.in(a.graph());
  const Expr filler = a.dtype() == DType::boolean ? to_bool(number) : number;
  const auto margin = [&](int64_t width) {
    Shape shape = a.shape();
    shape[axis] = width;
    return broadcast_to(filler, shape);
  };
  std::vector<Expr> parts;
  if (before > 0) parts.push_back(margin(before));
  parts.push_back(a);
  if (after > 0) parts.push_back(margin(after));
  return concatenate(std::move(parts), axis);
}

Expr pad(Expr a, int64_t axis, int64_t before, int64_t after, Border border) {
  check_widths(before, after);
  const int64_t size = a.shape()[checked_axis(axis, a.shape())];
  if (before == 0 && after == 0) return a;
  if (size == 0) throw InputError("axis {} of the shape {} has nothing to pad with", axis, to_string(a.shape()));
  const Expr positions = arange(a.graph(), before + size + after) - static_cast<double>(before);
  return take(a, within_border(positions, size, border), axis);
}

}  // namespace tapdbg
