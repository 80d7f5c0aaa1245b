#pragma once

#include <string>
#include <string_view>

#include "tapdbg/diff/comparison.h"
#include "tapdbg/terminal/screen.h"

// What a comparison found: the first divergence, a summary for each name, and the least tolerance that would pass.

namespace tapdbg {

std::string verdict_records(const Comparison& comparison);
std::string verdict_text(const Comparison& comparison, const Screen& screen);

// A JUnit test suite with a case for each name.
std::string verdict_junit(const Comparison& comparison, std::string_view suite);
// For a comparison that could not be made.
std::string error_junit(std::string_view message, std::string_view suite);

}  // namespace tapdbg
