#pragma once

#include <string>
#include <string_view>

#include "tapdbg/output/screen.h"
#include "tapdbg/watch/event.h"

namespace tapdbg {

// A few lines on why a run stopped: the expression, the data row, and `debug_command` unless that is empty.
std::string explain_stop(const Stop& stop, std::string_view debug_command, const Screen& screen);

}  // namespace tapdbg
