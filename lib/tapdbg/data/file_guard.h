#pragma once

#include <array>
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

// Notices when a file that is read again and again has been edited. Copy it for each thread.
class FileGuard {
 public:
  // Make it before the file is first read.
  explicit FileGuard(const std::string& path);

  // Call it after the first reading. From then on a file that is only touched, or saved unchanged, passes.
  void remember_content();
  // Throws an InputError if the file has other content now. That takes one stat() unless the file was written to.
  void check();

 private:
  using Stamp = std::array<int64_t, 4>;
  Stamp stamp() const;
  [[noreturn]] void reject() const;

  Fingerprint content_;
  Stamp stamp_;
};

}  // namespace tapdbg
