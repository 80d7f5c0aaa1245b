#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tapdbg {

// Which rows a step runs on. Only `train` uses dropout and batch statistics, and changes weights.
enum class Phase : uint8_t { train, validation, probe };

// The part of a step that a value belongs to.
enum class Pass : uint8_t { data, forward, backward, update };

inline std::string_view to_string(Phase phase) {
  return std::array{"train", "validation", "probe"}.at(static_cast<size_t>(phase));
}

inline std::string_view to_string(Pass pass) {
  return std::array{"data", "forward", "backward", "update"}.at(static_cast<size_t>(pass));
}

}  // namespace tapdbg
