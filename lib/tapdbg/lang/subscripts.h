#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "tapdbg/lang/value.h"

namespace tapdbg {

struct Subscript {
  enum class Kind : uint8_t { index, slice, new_axis, ellipsis };

  Kind kind;
  std::array<Expr, 3> values;  // The index; or start, stop and step, where given.
};

// a[...] as NumPy reads it, or some of the items of a tuple.
Value subscripted(const Value& owner, std::span<const Subscript> subscripts, Graph& graph);

// The index of a named column, or a list of them. A categorical column stands for all of its one-hot columns.
Expr column_index(const Value& wanted, std::span<const std::string> columns, Graph& graph);

// The row-major position that an index for each axis names, or NaN if one is out of range. The indices broadcast, and
// negative ones count from the end.
Expr flat_position(const std::vector<Expr>& indices, const Shape& shape);

}  // namespace tapdbg
