#pragma once

#include <span>
#include <string_view>

namespace tapdbg {

// A file compiled into the program by `tapdbg_embed` in CMake.
struct EmbeddedFile {
  std::string_view name;
  std::string_view content;
};

// The files of configs/. A path that starts with kExampleFolder names one of them.
std::span<const EmbeddedFile> example_files();
inline constexpr std::string_view kExampleFolder = "example:";

}  // namespace tapdbg
