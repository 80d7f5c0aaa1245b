#pragma once

#include <optional>
#include <string>

#include "tapdbg/doctor/trials.h"

// The line of a script that a finding is about.
namespace tapdbg {

// Of a key of the config, or of the nearest one around it that has a line.
std::optional<Code> code_at(const Config& config, std::string key);

// Gives a hypothesis its line, if the config has lines, and says what to write there if its rule has not.
Hypothesis located(Hypothesis cause, const Remedy& remedy, const RunSpec& spec);

}  // namespace tapdbg
