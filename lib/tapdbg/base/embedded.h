#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tapdbg {

// A file compiled into the program by `tapdbg_embed` in CMake.
struct EmbeddedFile {
  std::string_view name;
  std::string_view content;
};

// The files of configs/. A path that starts with kExampleFolder names one of them.
std::span<const EmbeddedFile> example_files();
inline constexpr std::string_view kExampleFolder = "example:";

// The content of an embedded example, if `path` names one.
std::optional<std::string_view> embedded_content(std::string_view path);

// "iris", "gan"...: one for each config among the examples.
std::vector<std::string> example_names();

}  // namespace tapdbg
