#include "tapdbg/lang/subscripts.h"

#include <algorithm>
#include <limits>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/graph/arrays.h"
#include "tapdbg/graph/op.h"

namespace tapdbg {
namespace {

struct SliceRange {
  int64_t start;
  int64_t count;
  int64_t step;
};

SliceRange slice_range(const std::array<Expr, 3>& parts, int64_t size) {
  const auto number = [](Expr part) {
    if (part.rank() != 0) throw InputError("a slice takes single numbers, not the shape {}", to_string(part.shape()));
    return whole_number(constant_values(part)[0]);
  };
  const int64_t step = parts[2] ? number(parts[2]) : 1;
  if (step == 0) throw InputError("the step of a slice cannot be 0");
  const int64_t low = step > 0 ? 0 : -1;
  const auto bound = [&](Expr part, int64_t fallback) {
    return part ? std::clamp(number(part) + (number(part) < 0 ? size : 0), low, size + low) : fallback;
  };
  const int64_t start = bound(parts[0], step > 0 ? 0 : size - 1);
  const int64_t stop = bound(parts[1], step > 0 ? size : -1);
  return {start, std::max<int64_t>(0, (stop - start + step + (step > 0 ? -1 : 1)) / step), step};
}

void check_index(Expr a, int64_t axis, Expr index) {
  if (index.dtype() == DType::boolean)
    throw InputError("a mask would give a shape that changes from step to step; use where(mask, a, 0)");
  if (!is_known(index)) return;
  for (const double value : constant_values(index))
    if (const int64_t position = whole_number(value); position < -a.shape()[axis] || position >= a.shape()[axis])
      throw InputError("the index {} is out of range for the shape {}", position, to_string(a.shape()));
}

Expr indexed(Expr a, int64_t axis, Expr index) {
  if (index.rank() > 0 || !is_known(index)) return take(a, index, axis);
  const int64_t position = whole_number(constant_values(index)[0]);
  return entry_at(a, axis, position < 0 ? position + a.shape()[axis] : position);
}

// Takes single elements along several axes at once. Their indices' shape replaces the first of the axes.
Expr indexed_jointly(Expr a, const Axes& axes, const std::vector<Expr>& indices) {
  Shape sizes;
  for (const int64_t axis : axes) sizes.push_back(a.shape()[axis]);
  const Expr position = flat_position(indices, sizes);
  return take(moveaxis(merge_axes_last(a, axes), -1, axes[0]), position, axes[0]);
}

bool is_array_index(const Subscript& s) { return s.kind == Subscript::Kind::index && s.values[0].rank() > 0; }

// Whether anything but an index stands between two indices.
bool indices_are_apart(std::span<const Subscript> subscripts) {
  const auto is_index = [](const Subscript& s) { return s.kind == Subscript::Kind::index; };
  const auto first = std::ranges::find_if(subscripts, is_index);
  return std::any_of(std::find_if_not(first, subscripts.end(), is_index), subscripts.end(), is_index);
}

Expr subscripted_tensor(Expr a, std::span<const Subscript> subscripts) {
  using Kind = Subscript::Kind;
  const auto count = [&](Kind kind) { return std::ranges::count(subscripts, kind, &Subscript::kind); };
  const int64_t unnamed = a.rank() - count(Kind::index) - count(Kind::slice);
  if (unnamed < 0) throw InputError("too many indices for the shape {}", to_string(a.shape()));
  if (count(Kind::ellipsis) > 1) throw InputError("only one ... is allowed");
  const bool jointly = std::ranges::count_if(subscripts, is_array_index) > 1;
  Axes array_axes;
  std::vector<Expr> arrays;
  int64_t axis = 0;
  for (const Subscript& subscript : subscripts) {
    if (subscript.kind == Kind::ellipsis) {
      axis += unnamed;
    } else if (subscript.kind == Kind::new_axis) {
      a = expand_dims(a, axis++);
    } else if (subscript.kind == Kind::slice) {
      const SliceRange range = slice_range(subscript.values, a.shape()[axis]);
      a = slice(a, axis++, range.start, range.count, range.step);
    } else {
      const Expr index = subscript.values[0];
      check_index(a, axis, index);
      if (index.rank() > 0) {
        array_axes.push_back(axis);
        arrays.push_back(index);
      }
      if (jointly && index.rank() > 0) {
        ++axis;
      } else {
        a = indexed(a, axis, index);
        axis += index.rank();
      }
    }
  }
  if (arrays.empty()) return a;
  if (jointly) a = indexed_jointly(a, array_axes, arrays);
  if (!indices_are_apart(subscripts) || a.graph().numerics.indexes_each_axis_alone()) return a;
  // The axes of the arrays then have no place of their own, and NumPy puts them first.
  const int64_t rank = std::ranges::max(arrays, {}, &Expr::rank).rank();
  return moveaxis(a, strided_range(array_axes[0], rank), strided_range(0, rank));
}

}  // namespace

Expr column_index(const Value& wanted, std::span<const std::string> columns, Graph& graph) {
  std::vector<float> positions;
  for (const Value& item : wanted.has_items() ? std::span(wanted.items) : std::span(&wanted, 1)) {
    if (item.kind != Value::Kind::text) throw InputError("a list of columns takes names or positions, not both");
    if (const auto exact = std::ranges::find(columns, item.text); exact != columns.end()) {
      if (std::ranges::count(columns, item.text) > 1)
        throw InputError("several columns are called '{}'; give a position", item.text);
      if (!wanted.has_items()) return constant(graph, static_cast<double>(exact - columns.begin()));
      positions.push_back(static_cast<float>(exact - columns.begin()));
      continue;
    }
    const size_t earlier = positions.size();
    for (size_t i = 0; i < columns.size(); ++i)
      if (columns[i].starts_with(item.text + "=")) positions.push_back(static_cast<float>(i));
    if (positions.size() == earlier)
      throw InputError("there is no column '{:.200}'; {}", item.text, suggest(item.text, columns));
  }
  return constant(graph, Tensor({std::ssize(positions)}, positions));
}

Expr flat_position(const std::vector<Expr>& indices, const Shape& shape) {
  Expr flat;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto size = static_cast<double>(shape[axis]);
    const Expr index = trunc(to_float(indices[axis]));
    const Expr not_below = index >= -size;
    const Expr inside = minimum(not_below, index < size);
    const Expr from_start = index + size * (index < 0);
    const Expr position = where(inside, from_start, std::numeric_limits<double>::quiet_NaN());
    flat = flat ? flat * size + position : position;
  }
  return flat;
}

Value subscripted(const Value& owner, std::span<const Subscript> subscripts, Graph& graph) {
  const bool of_items = owner.kind == Value::Kind::tuple || (owner.kind == Value::Kind::list && !owner.tensor);
  if (of_items && subscripts.size() == 1) {
    const auto& [kind, values] = subscripts[0];
    const int64_t size = std::ssize(owner.items);
    if (kind == Subscript::Kind::slice) {
      const SliceRange range = slice_range(values, size);
      Value some = Value::tuple({});
      for (int64_t i = 0; i < range.count; ++i) some.items.push_back(owner.items[range.start + i * range.step]);
      return some;
    }
    if (kind == Subscript::Kind::index && values[0].rank() == 0 && is_known(values[0])) {
      const int64_t position = whole_number(constant_values(values[0])[0]);
      if (position < -size || position >= size)
        throw InputError("the index {} is out of range for {} items", position, size);
      return owner.items[position < 0 ? position + size : position];
    }
  }
  return subscripted_tensor(owner.as_tensor(graph), subscripts);
}

}  // namespace tapdbg
