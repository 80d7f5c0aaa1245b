#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tapdbg {

// How a file writes its numbers.
struct NumberStyle {
  char decimal = '.';
  bool either_mark = false;  // Nothing has settled the mark, so a comma that cannot be grouping thousands is one too.
  bool grouped = false;      // The other mark may group thousands. Only a user can say so.
};

// Without spaces of any kind at either end.
std::string_view trim_cell(std::string_view cell);

// The quick way for a cell that holds a bare number. When it fails, parse_number has the last word.
bool parse_bare_number(std::string_view cell, char decimal, double& value);

// A number, 1 or 0 for true or false, NaN for a missing value, and nothing for text.
std::optional<double> parse_number(std::string_view cell, NumberStyle style);

// Whether a cell of a text column is missing. Letter case counts here, since "Na" and "None" can be labels.
bool is_missing_text(std::string_view cell);

// Whether a number's marks could be separating thousands, as in "1,234".
bool could_be_grouped(std::string_view cell, char mark);

// Whether a text is a number with something added, as in "$950", "12%", "3.5 kg", "(40)" and "USD 12".
bool looks_like_amount(std::string_view cell);

enum class CellKind { missing, number, text };
// With either decimal mark.
CellKind kind_of_cell(std::string_view cell);

// A cell as an error shows it: in quotes, and cut short if it is long.
std::string quote_cell(std::string_view cell);

}  // namespace tapdbg
