#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/formats/csv_cell.h"
#include "tapdbg/formats/unicode.h"

namespace tapdbg {

inline constexpr std::string_view kCsvSeparators = "\t;,| ";  // A tie goes to the first.

// Any punctuation mark that starts no number, quote or comment; a tab; or a space.
bool can_separate(char c);

// "commas", "spaces"...
std::string separator_name(char separator);

struct SampledRecord {
  int64_t line = 0;
  std::vector<std::string> cells;  // Trimmed.
  std::vector<CellKind> kinds;
  size_t used = 0;  // Up to the last cell that is not empty.
  bool faulty = false;

  // Separators at the end of a line do not make it too long.
  bool fits(size_t width) const { return !faulty && used <= width && width <= cells.size(); }
};

// The start of a file, split by the separator that makes the most regular table with the most numbers in it.
struct CsvSample {
  char separator = ',';
  size_t width = 0;
  std::vector<SampledRecord> records;
  std::vector<SampledRecord> hash_lines;  // Early lines that start with "#": comments, or the header.
};

CsvSample sample_csv(TextStream stream, std::optional<char> separator);

}  // namespace tapdbg
