#pragma once

#include "tapdbg/diff/comparison.h"
#include "tapdbg/record/run.h"

namespace tapdbg {

// Pairs two programs by the places of their parts in the computation, and takes A through its training steps. B runs
// each of them from A's weights, on A's batch and with A's draws, and the two are compared under A's names.
void compare_aligned(Run& a, Run& b, Comparison& comparison);

}  // namespace tapdbg
