#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/formats/byte_stream.h"

namespace tapdbg {

// The lines of a file, gzipped or not, or of standard input ("-"), in no more memory than the longest needs.
class LineReader {
 public:
  explicit LineReader(const std::string& path);

  // Without its line feed, and valid until the next call. Nothing at the end.
  std::optional<std::string_view> next();

  const std::string& name() const { return name_; }
  int64_t number() const { return number_; }  // Of the last line, from 1.
  bool unterminated() const { return unterminated_; }

 private:
  bool read_more();

  std::string name_;
  std::optional<ByteStream> file_;
  std::vector<char> buffer_;
  size_t start_ = 0;
  size_t end_ = 0;
  int64_t number_ = 0;
  bool unterminated_ = false;
};

}  // namespace tapdbg
