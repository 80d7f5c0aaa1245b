#pragma once

#include <string>
#include <string_view>

#include "tapdbg/terminal/screen.h"
#include "tapdbg/watch/event.h"

namespace tapdbg {

// A few lines on why a run stopped: the expression, the data row, and `debug_command` unless that is empty.
std::string explain_stop(const Stop& stop, std::string_view debug_command, const Screen& screen);

// As a record has it, but with no quotes around NaN and the infinities.
std::string unquoted_number(double value);
// "row 9, iris.csv:11, column species", or as much of that as is known.
std::string sample_text(std::optional<int64_t> row, const std::optional<Source>& source);

}  // namespace tapdbg
