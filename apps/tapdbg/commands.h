#pragma once

#include <memory>
#include <vector>

#include "command.h"

namespace tapdbg {

// In the order of the help.
std::vector<std::unique_ptr<Command>> all_commands();

}  // namespace tapdbg
