#pragma once

#include <string>
#include <string_view>

#include "tapdbg/formats/byte_stream.h"

namespace tapdbg {

// The text of a file without its byte-order mark. UTF-16 and UTF-32 become UTF-8; other bytes pass as they are.
class TextStream {
 public:
  explicit TextStream(ByteStream bytes);

  const std::string& name() const { return bytes_.name(); }
  // Appends about `count` bytes, or returns false at the end.
  bool append_to(std::string& text, size_t count);

 private:
  void append_wide(std::string& text, std::string_view units);

  ByteStream bytes_;
  size_t unit_size_ = 1;
  bool big_endian_ = false;
  char32_t high_surrogate_ = 0;
};

// One spelling for text that looks the same: UTF-8 with composed accents. What is not UTF-8 is read as Latin-1, with
// the additions of Windows-1252.
std::string normalize_text(std::string_view text);

// What is left of normalized text without letter case, spaces, underscores, hyphens and dots.
std::string fold_name(std::string_view name);

}  // namespace tapdbg
