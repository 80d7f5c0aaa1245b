#pragma once

#include <memory>
#include <span>
#include <string>

#include "command.h"

namespace tapdbg {

// What the last of `words` could become: a line for each, with a tab and then its description. The shells' scripts in
// packaging/ ask this at each Tab, and offer files if there is nothing. After --flag= the lines have only the value.
std::string completions(std::span<const std::unique_ptr<Command>> commands, std::span<const std::string> words);

}  // namespace tapdbg
