#include "tapdbg/sinks/folder.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "tapdbg/base/error.h"
#include "tapdbg/base/hash.h"

namespace tapdbg {

void prepare_output_folder(std::string_view flag, const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) throw InputError("{}: the folder '{}' cannot be made: {}", flag, path, error.message());
  if (access(path.c_str(), W_OK | X_OK) != 0)
    throw InputError("{}: the folder '{}' cannot be written: {}", flag, path, std::strerror(errno));
}

std::string file_name_for(std::string_view text) {
  constexpr size_t kLongest = 255;
  constexpr size_t kKept = 200;
  const bool only_dots = text == "." || text == "..";
  std::string name;
  for (const char c : text) {
    const bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    const bool plain = letter || c == '_' || c == '-' || c == '~' || (c == '.' && !only_dots);
    name += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  // No encoded name holds a plus sign, so this cannot be another name's folder.
  return name.empty() || name.size() > kLongest ? fmt::format("{}+{:016x}", name.substr(0, kKept), hash_text(text))
                                                : name;
}

}  // namespace tapdbg
