#pragma once

#include "tapdbg/graph/ops.h"

// Batch normalization in the form that passes over large values least often. Both functions subtract a copy of the mean
// that passes no gradient, and then correct for it in small terms, which are 0. So every derivative is exact, and the
// first needs two sums that can be taken together.
namespace tapdbg {

// `centre` is the mean of `a` over the axes, with their sizes kept, as they are in the result.
Expr variance_about(Expr a, Expr centre, const Axes& axes);
// (a - centre) * scale + shift. There may be no shift.
Expr normalized(Expr a, Expr centre, Expr scale, Expr shift);

}  // namespace tapdbg
