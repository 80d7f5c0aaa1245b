#include "tapdbg/base/embedded.h"

namespace tapdbg {

std::optional<std::string_view> embedded_content(std::string_view path) {
  if (!path.starts_with(kExampleFolder)) return std::nullopt;
  for (const EmbeddedFile& file : example_files())
    if (file.name == path.substr(kExampleFolder.size())) return file.content;
  return std::nullopt;
}

std::vector<std::string> example_names() {
  std::vector<std::string> names;
  for (const EmbeddedFile& file : example_files())
    if (file.name.ends_with(".json")) names.emplace_back(file.name.substr(0, file.name.rfind('.')));
  return names;
}

}  // namespace tapdbg
