#pragma once

#include "tapdbg/graph/graph.h"
#include "tapdbg/kernels/packed_factor.h"

namespace tapdbg {

// A product takes this beside the factor itself, through which gradients and traces go. A plan packs a factor only
// once, however many products ask for it.
Expr packed(Expr factor, const PackedFactor& layout);
bool is_packed(Expr node);

}  // namespace tapdbg
