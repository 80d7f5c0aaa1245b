#pragma once

#include <string>

#include "tapdbg/diff/comparison.h"

namespace tapdbg {

// Whether a regular file holds records, as opposed to a config.
bool holds_stream(const std::string& path);

// Pairs the records of two streams, in memory that does not grow with their length. "-" is standard input.
void compare_streams(const Sides<std::string>& paths, Comparison& comparison);

}  // namespace tapdbg
