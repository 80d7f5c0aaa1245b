#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "command.h"

namespace tapdbg {

std::vector<std::string> spellings_of(const Flag& flag);  // "-o" and "--output".
std::vector<std::string> forms_of(const Flag& flag);      // Of its value: "step", "N" and "epoch".
bool is_positional(const Flag& flag);
bool repeats(const Flag& flag);
std::string help_of(const Flag& flag);

// "tapdbg eval EXPR... [OPTIONS]".
std::string usage_of(const Command::About& about, const std::vector<Flag>& flags);

// Finds the command that the words name, and stores the rest in its flags. Null once it has printed help or the
// version.
Command* parse_command_line(std::span<const std::unique_ptr<Command>> commands, std::vector<std::string> words);

}  // namespace tapdbg
