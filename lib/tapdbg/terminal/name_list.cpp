#include "tapdbg/terminal/name_list.h"

#include <fmt/core.h>
#include <algorithm>

#include "tapdbg/base/text.h"
#include "tapdbg/stream/record_text.h"

namespace tapdbg {

std::string name_table(std::span<const ListedName> names) {
  constexpr size_t kLongestAligned = 32;  // A longer name does not push the other lines off the screen.
  size_t width = 0;
  for (const ListedName& entry : names) width = std::max(width, std::min(entry.name.size(), kLongestAligned));
  std::string text;
  for (const ListedName& entry : names)
    text += fmt::format("{:{}}  {:7}  {}{}\n", entry.name, width, to_string(entry.dtype), entry.shape_text(),
                        entry.code ? "  " + printable(entry.code->place()) : "");
  return text;
}

std::string name_records(std::span<const ListedName> names) {
  std::string text;
  for (const ListedName& entry : names) {
    JsonLine record("name");
    record.add("name", entry.name).add("dtype", to_string(entry.dtype)).add("shape", entry.shape);
    text += add_code(record, entry.code).str();
  }
  return text;
}

}  // namespace tapdbg
