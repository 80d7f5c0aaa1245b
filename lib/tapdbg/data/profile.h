#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "tapdbg/data/table_files.h"

namespace tapdbg {

// What one column of a table holds, before anyone has said what it is for.
struct ColumnProfile {
  static constexpr int64_t kMostCounted = 2000;

  int64_t present() const { return numbers + texts; }

  int64_t numbers = 0;
  int64_t texts = 0;
  int64_t dates = 0;       // Among the texts. Times of day count too.
  int64_t different = 0;   // Counted no further than kMostCounted.
  std::string first_text;  // Its place and what it says, to start an error with.

  // Of the finite numbers.
  double mean = 0;
  double deviation = 0;
  double least = std::numeric_limits<double>::infinity();
  double greatest = -std::numeric_limits<double>::infinity();
  bool whole = true;
  bool counts_rows = true;  // 0, 1, 2... or 1, 2, 3...
  bool has_infinity = false;
  std::vector<float> sample;  // A few thousand, from all over the table.
};

struct TableProfile {
  int64_t rows = 0;
  std::vector<ColumnProfile> columns;  // In the order of the schema.
  char decimal = 0;                    // Set if numbers are grouped in thousands, which data.decimal must allow.
};

TableProfile profile_table(const TableFiles& files);

}  // namespace tapdbg
