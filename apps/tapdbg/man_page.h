#pragma once

#include <memory>
#include <span>
#include <string>

#include "command.h"

namespace tapdbg {

// tapdbg(1), in roff, from the commands' own tables.
std::string man_page(std::span<const std::unique_ptr<Command>> commands);

}  // namespace tapdbg
