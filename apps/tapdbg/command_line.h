#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "command.h"

namespace tapdbg {

// Finds the command that the words name, and stores the rest in its flags. Null once it has printed help or the
// version.
Command* parse_command_line(std::span<const std::unique_ptr<Command>> commands, std::vector<std::string> words);

}  // namespace tapdbg
