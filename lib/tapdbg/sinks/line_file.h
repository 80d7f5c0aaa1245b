#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tapdbg/base/file.h"

namespace tapdbg {

// A file of lines that ends on a whole one, even after a write has failed. A name that ends in .gz gets gzip.
class LineFile {
 public:
  // Standard output if there is no path.
  explicit LineFile(const std::optional<std::string>& path);

  // Returns false if the reader has gone. A line may be spread over several calls.
  bool write(std::string_view text);
  void flush() const { file_.flush(); }
  // Whether what is written may end up on a screen: a terminal, or a pipe to a program that prints.
  bool may_reach_screen() const { return may_reach_screen_; }
  // Whether a write may wait for a reader, as any but one to a regular file may.
  bool may_stall() const { return !size_at_start_; }

 private:
  bool write_compressed(std::string_view text);
  void drop_unfinished_line() const;

  OutputFile file_;
  std::string path_;
  std::optional<int64_t> size_at_start_;  // Of a regular file. `>>` may have put us after other people's bytes.
  bool may_reach_screen_ = false;
  bool compressed_;
  uint64_t compressed_size_ = 0;
  uint64_t whole_lines_size_ = 0;  // Up to the last member that ends a line.
};

}  // namespace tapdbg
