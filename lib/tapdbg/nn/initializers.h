#pragma once

#include <functional>
#include <vector>

#include "tapdbg/config/catalog.h"
#include "tapdbg/graph/graph.h"

namespace tapdbg {

// Makes a weight's starting value. `name` picks its stream of random numbers.
using Initializer = std::function<Tensor(const Shape& shape, uint64_t seed, const std::string& name)>;

const Catalog<Initializer>& initializers();

// For a kernel of any layout: draws a matrix whose rows are these axes, and whose columns are the others.
Initializer with_input_axes(const Initializer& initializer, const std::vector<int64_t>& axes);

// Replaces a matrix by `gain` times the Q of its QR decomposition, or of its transpose's if it is wide. Of a
// tensor with more axes, all but the last count as the rows.
void orthogonalize(Tensor& matrix, double gain);

}  // namespace tapdbg
