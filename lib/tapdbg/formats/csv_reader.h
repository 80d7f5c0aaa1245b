#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tapdbg/formats/csv_layout.h"
#include "tapdbg/formats/csv_splitter.h"

namespace tapdbg {

// The rows of a table. It passes over titles, the header, comments and blank rows, and refuses a row of another width.
class CsvReader {
 public:
  // `layout` must outlive the reader.
  CsvReader(ByteStream stream, const CsvLayout& layout, char decimal = '.')
      : splitter_(TextStream(std::move(stream), layout.encoding), layout.separator), layout_(layout) {
    splitter_.set_decimal(decimal);
  }

  bool next();
  std::span<const std::string_view> cells() const {
    return splitter_.cells().subspan(layout_.index_columns, layout_.columns);
  }
  std::span<const std::string_view> cells_with_row_name() const { return splitter_.cells(); }
  // The cells that were short decimals with the mark given, as numbers; NaN for the others.
  std::span<const float> numbers() const { return splitter_.numbers().subspan(layout_.index_columns, layout_.columns); }
  const std::string& name() const { return splitter_.name(); }
  int64_t line() const { return splitter_.line(); }
  // "iris.csv:7: column 'species'", to start an error with.
  std::string place(size_t column) const;
  // Warns if any of the comments so far could be a row.
  void warn_of_skipped_rows() const;

 private:
  bool fits() const;
  bool is_comment() const;
  void note_comment();
  bool repeats_header() const;

  CsvSplitter splitter_;
  const CsvLayout& layout_;
  int64_t rowlike_comments_ = 0;
  std::string first_rowlike_comment_;  // Its place and text.
};

// "iris.csv:7: column 'species'", or "column 4" for a column that goes by its position.
std::string place_in_table(const std::string& file, int64_t line, const std::string& column);

// The separator that would give these cells the right width.
std::optional<char> other_separator(std::span<const std::string> cells, size_t width, char separator);

[[noreturn]] void reject_row_width(std::span<const std::string> cells, const CsvLayout& layout, const std::string& file,
                                   int64_t line);

}  // namespace tapdbg
