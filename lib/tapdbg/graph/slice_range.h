#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "tapdbg/graph/graph.h"

namespace tapdbg {

// Neighbouring entries of an axis.
struct SliceRange {
  int64_t axis;
  int64_t start;
  int64_t count;
};

// If the node is a slice that takes such entries.
std::optional<SliceRange> range_of_slice(Expr node);

// A value of this shape with each part at its start along the axis, and zeros elsewhere. No two parts may overlap.
Expr among_zeros(const Shape& shape, int64_t axis, std::vector<std::pair<int64_t, Expr>> parts);

}  // namespace tapdbg
