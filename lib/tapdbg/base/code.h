#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace tapdbg {

// A line of the user's own program, from which a part of a config was captured.
struct Code {
  // From "train.py:21". Nothing for any other text.
  static std::optional<Code> parse(std::string_view place);
  std::string place() const { return file + ":" + std::to_string(line); }
  std::string quoted() const { return text.empty() ? place() : place() + ": " + text; }

  std::string file;
  int64_t line = 0;
  std::string text;  // Empty if the config does not have it.
};

// The text of such lines, by file and line.
using CodeLines = std::map<std::pair<std::string, int64_t>, std::string>;

}  // namespace tapdbg
