#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/base/numerics.h"
#include "tapdbg/formats/byte_stream.h"

namespace tapdbg {

// What a user has said about a table.
struct CsvHints {
  std::optional<bool> header;
  std::optional<char> separator;
  std::vector<std::string> names;  // Columns that are asked for by name: a line that has them all is the header.
  std::string encoding;
  Numerics numerics;
};

// Where the table is in a file.
struct CsvLayout {
  char separator = ',';
  int64_t first_line = 1;          // Rows start here or later.
  size_t index_columns = 0;        // The row names of pandas and R, which come first and are no part of the table.
  size_t columns = 0;              // Without those.
  std::vector<std::string> names;  // Empty without a header.
  bool text_first = false;         // The first cell of a row is text, so it may start with '#'.
  std::string encoding;            // As the user named it.

  bool operator==(const CsvLayout&) const = default;
  // The header's name, else the position from 0.
  std::string name_of(size_t column) const {
    return column < names.size() && !names[column].empty() ? names[column] : std::to_string(column);
  }
};

struct CsvSurvey {
  CsvLayout layout;
  std::vector<std::vector<std::string>> first_rows;
  std::optional<std::string> warning;  // About a line that could be read in another way.
};

// Works the layout out from the start of a file, and throws an InputError where that would be a guess.
CsvSurvey survey_csv(ByteStream stream, const CsvHints& hints);

}  // namespace tapdbg
