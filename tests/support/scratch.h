#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"

namespace tapdbg {

// A folder of its own for a test's files, removed afterwards.
class Scratch {
 public:
  Scratch() : folder_((std::filesystem::temp_directory_path() / "tapdbg-test-XXXXXX").string()) {
    if (mkdtemp(folder_.data()) == nullptr) throw EnvironmentError("cannot make {}", folder_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::string path(std::string_view name) const { return folder_ + "/" + std::string(name); }

  // Returns the file's path.
  std::string write(std::string_view name, std::string_view content) const {
    OutputFile(path(name)).write(content);
    return path(name);
  }

 private:
  std::string folder_;
};

}  // namespace tapdbg
