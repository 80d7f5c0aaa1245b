#pragma once

#include <string>

#include "tapdbg/diff/comparison.h"

namespace tapdbg {

// Pairs the records of two streams, in memory that does not grow with their length. "-" is standard input.
void compare_streams(const Sides<std::string>& paths, Comparison& comparison);

}  // namespace tapdbg
