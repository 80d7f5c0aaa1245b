#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/formats/unicode.h"

namespace tapdbg {

inline constexpr size_t kMaxLineBytes = size_t{16} << 20;
inline constexpr size_t kMaxColumns = size_t{1} << 20;

// Cuts text into records, and records into cells. It judges nothing, so that layouts can be tried out with it.
// A space as the separator stands for any run of spaces and tabs.
class CsvSplitter {
 public:
  enum class Fault { none, text_after_quote, open_quote };

  CsvSplitter(TextStream stream, char separator);
  CsvSplitter(std::string text, std::string name, char separator);

  // Moves to the next record that has anything but separators and spaces in it.
  bool next();

  // These hold until next() is called again. Cells are unquoted, but not trimmed.
  std::span<const std::string_view> cells() const { return cells_; }
  bool starts_with_hash() const { return starts_with_hash_; }
  Fault fault() const { return fault_; }
  size_t faulty_cell() const { return faulty_cell_; }
  int64_t line() const { return line_; }  // Where the record starts, from 1.
  const std::string& name() const { return name_; }

 private:
  bool split();
  const char* split_quoted(const char* quote);
  const char* skip_padding(const char* at) const;
  const char* cell_end(const char* at) const;
  void note(Fault fault);
  void undouble_quotes();
  void refill();
  const char* end() const { return text_.data() + text_.size() - 1; }

  std::optional<TextStream> stream_;  // Empty once it is all in `text_`.
  std::string name_;
  char separator_;
  std::array<bool, 256> ends_cell_{};
  std::string text_;  // Always ends in an extra line feed, which stops every scan.
  size_t position_ = 0;
  int64_t line_ = 0;
  int64_t next_line_ = 1;

  std::vector<std::string_view> cells_;
  std::vector<size_t> with_doubled_quotes_;
  int64_t inner_line_breaks_ = 0;
  bool starts_with_hash_ = false;
  Fault fault_ = Fault::none;
  size_t faulty_cell_ = 0;
};

}  // namespace tapdbg
