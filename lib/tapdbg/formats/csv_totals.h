#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tapdbg {

// Looks for the rows with which a spreadsheet sums up the others: by their words, and by their numbers.
class TotalsFinder {
 public:
  // `numbers` has the same columns for every row, and NaN for a gap.
  void add(int64_t line, std::span<const std::string_view> cells, std::span<const float> numbers);
  // Call it after the last row.
  void warn(const std::string& file) const;

 private:
  struct WordUse {
    std::string word;
    int64_t first_line = 0;
    int64_t count = 0;
  };
  struct Column {
    double sum = 0;  // These two are of the rows before the last.
    float largest = 0;
    float last = 0;
  };

  void note_word(int64_t line, std::string_view cell);
  bool last_row_has_sums() const;

  int64_t rows_ = 0;
  int64_t last_line_ = 0;
  std::vector<Column> columns_;
  WordUse totals_;
  std::vector<WordUse> statistics_;
};

}  // namespace tapdbg
