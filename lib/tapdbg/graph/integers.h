#pragma once

#include <vector>

#include "tapdbg/graph/graph.h"
#include "tapdbg/kernels/kernels.h"

namespace tapdbg {

// A float32 counts only to 16,777,216, and steps and rows go further. So where one operand is int64, the other is too
// or is a whole number, and the function is exact on integers, this gives its node. Otherwise nothing.
Expr apply_to_integers(Map map, std::vector<Expr> operands, const Shape& shape);

}  // namespace tapdbg
