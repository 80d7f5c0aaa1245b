#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "tapdbg/formats/byte_stream.h"

namespace tapdbg {

// Whether iconv knows an encoding by this name.
bool is_known_encoding(const std::string& name);

// The text of a file as UTF-8, without its byte-order mark. A mark settles the encoding, and else `encoding` does.
// With neither, UTF-16 is known by its zeros, and other bytes pass as they are.
class TextStream {
 public:
  explicit TextStream(ByteStream bytes, const std::string& encoding = "");

  const std::string& name() const { return bytes_.name(); }
  // Appends the text of about `count` bytes, or returns false at the end.
  bool append_to(std::string& text, size_t count);

 private:
  ByteStream bytes_;
  std::string encoding_;
  size_t unit_size_ = 1;
  std::shared_ptr<void> converter_;  // Null if bytes pass as they are.
  std::string undecoded_;            // The start of a character that the last block cut in two.
};

// One spelling for text that looks the same: UTF-8 with composed accents. What is not UTF-8 is read as Windows-1252,
// which includes the letters of Latin-1.
std::string normalize_text(std::string_view text);

// What is left of normalized text without letter case, spaces, underscores, hyphens, dots and a leading '#'.
std::string fold_name(std::string_view name);

}  // namespace tapdbg
