#pragma once

#include "tapdbg/graph/graph.h"

// Two names may have one value, as the input and the output of a layer that changes nothing do. Each still has its own
// gradient, so the second is an alias: a node that costs nothing to run, and that Gradients looks through. What reads
// the alias counts as reading the original too, so the original's gradient is the same sum in the same order.
namespace tapdbg {

// An alias of `a`, if that was made before the node numbered `first_new` and could have a gradient. Else `a` itself.
Expr alias_if_older(Expr a, size_t first_new);

// What `a` is an alias of. Nothing if it is none.
Expr original_of(Expr a);

}  // namespace tapdbg
