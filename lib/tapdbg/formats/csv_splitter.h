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

  // Short decimals with this mark are converted on the way, which is much quicker than coming back to them.
  void set_decimal(char mark) { decimal_ = mark; }
  // Moves to the next record that has anything but separators and spaces in it.
  bool next();

  // These hold until next() is called again. Cells are unquoted, but not trimmed.
  std::span<const std::string_view> cells() const { return {cells_.data(), count_}; }
  std::span<const float> numbers() const { return {numbers_.data(), count_}; }  // NaN where a cell was not converted.
  bool starts_with_hash() const { return starts_with_hash_; }
  Fault fault() const { return fault_; }
  size_t faulty_cell() const { return faulty_cell_; }
  int64_t line() const { return line_; }  // Where the record starts, from 1.
  const std::string& name() const { return name_; }

 private:
  bool split();
  const char* split_quoted(const char* quote, size_t cell);
  void make_room();
  const char* skip_padding(const char* at) const;
  const char* cell_end(const char* at) const;
  void note(Fault fault, size_t cell);
  void undouble_quotes();
  void refill();
  const char* end() const { return text_.data() + text_.size() - 1; }

  std::optional<TextStream> stream_;  // Empty once it is all in `text_`.
  std::string name_;
  char separator_;
  char decimal_ = '.';
  std::array<bool, 256> ends_cell_{};
  std::string text_;  // Always ends in an extra line feed, which stops every scan.
  size_t position_ = 0;
  int64_t line_ = 0;
  int64_t next_line_ = 1;

  size_t count_ = 0;
  std::vector<std::string_view> cells_;
  std::vector<float> numbers_;
  std::vector<size_t> with_doubled_quotes_;
  int64_t inner_line_breaks_ = 0;
  bool starts_with_hash_ = false;
  Fault fault_ = Fault::none;
  size_t faulty_cell_ = 0;
};

}  // namespace tapdbg
