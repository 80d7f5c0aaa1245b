#pragma once

#include <cstdint>
#include <string>

namespace tapdbg {

// Identifies the content of a file that was read.
struct Fingerprint {
  std::string path;
  uint64_t size = 0;
  uint64_t hash = 0;
};

Fingerprint fingerprint_of(const std::string& path);

}  // namespace tapdbg
