#pragma once

#include <string>
#include <vector>

#include "tapdbg/debug/verbs.h"

// Both of these report a command that fails, and carry on with the next.

namespace tapdbg {

enum class CommandOutcome { done, mistake, environment_failed };

// Runs `commands`, then each line of standard input if `reads_input`. Returns how the last command went.
CommandOutcome run_script(Debugger& debugger, const std::vector<std::string>& commands, bool reads_input);

// Runs `commands`, then prompts at the terminal. Ctrl-C ends only the command at hand.
void run_prompt(Debugger& debugger, const std::vector<std::string>& commands);

}  // namespace tapdbg
