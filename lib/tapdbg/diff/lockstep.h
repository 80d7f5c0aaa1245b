#pragma once

#include "tapdbg/diff/comparison.h"
#include "tapdbg/record/run.h"

namespace tapdbg {

// Takes two runs through the steps that both have, and compares every name that they share in the order of
// execution: each training step, then each validation batch and the means of an epoch.
void compare_in_lockstep(Run& a, Run& b, Comparison& comparison);

}  // namespace tapdbg
