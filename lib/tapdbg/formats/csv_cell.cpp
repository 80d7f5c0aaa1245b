#include "tapdbg/formats/csv_cell.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "tapdbg/base/text.h"
#include "tapdbg/formats/unicode.h"

namespace tapdbg {
namespace {

constexpr std::array<std::string_view, 14> kMissingSpellings{"",    "?",   "NA",   "na",   "N/A",  "n/a",  "NaN",
                                                             "nan", "NAN", "null", "NULL", "#N/A", "<NA>", "\\N"};

std::optional<double> parse_word(std::string_view cell) {
  if (is_missing_text(cell)) return std::numeric_limits<double>::quiet_NaN();
  if (cell.size() > 5) return std::nullopt;
  const std::string word = lower_case(cell);
  if (word == "true") return 1;
  if (word == "false") return 0;
  if (word == "none" || is_missing_text(word)) return std::numeric_limits<double>::quiet_NaN();
  return std::nullopt;
}

std::optional<double> parse_unsigned(std::string_view cell, NumberStyle style) {
  double value = 0;
  if (cell.empty() || cell[0] == '-' || cell.back() == ',') return std::nullopt;
  if (parse_bare_number(cell, style.decimal, value)) return value;
  const char other = style.decimal == '.' ? ',' : '.';
  if (!could_be_grouped(cell, other))
    return style.either_mark && parse_bare_number(cell, other, value) ? std::optional(value) : std::nullopt;
  if (!style.grouped) return std::nullopt;
  std::string digits(cell);
  std::erase(digits, other);
  return parse_bare_number(digits, style.decimal, value) ? std::optional(value) : std::nullopt;
}

}  // namespace

std::string_view trim_cell(std::string_view cell) {
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  const auto is_plain = [](char c) { return static_cast<signed char>(c) > ' '; };
  if (!cell.empty() && is_plain(cell.front()) && is_plain(cell.back())) return cell;
  // Fixed-width exports pad with NULs, and DOS ends a file with Ctrl-Z.
  const auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r') || c == 0 || c == 0x1a; };
  while (!cell.empty() && (is_space(cell.front()) || cell.starts_with(kNoBreakSpace)))
    cell.remove_prefix(is_space(cell.front()) ? 1 : kNoBreakSpace.size());
  while (!cell.empty() && (is_space(cell.back()) || cell.ends_with(kNoBreakSpace)))
    cell.remove_suffix(is_space(cell.back()) ? 1 : kNoBreakSpace.size());
  return cell;
}

[[gnu::flatten]] bool parse_bare_number(std::string_view cell, char decimal, double& value) {
  const char* end = cell.data() + cell.size();
  const auto parsed = fast_float::from_chars_advanced(
      cell.data(), end, value, fast_float::parse_options(fast_float::chars_format::general, decimal));
  return parsed.ptr == end && parsed.ec != std::errc::invalid_argument;
}

std::optional<double> parse_number(std::string_view cell, NumberStyle style) {
  constexpr std::string_view kMinusSign = "−";
  cell = trim_cell(cell);
  const size_t minus = cell.starts_with(kMinusSign) ? kMinusSign.size() : static_cast<size_t>(cell.starts_with('-'));
  const auto size = parse_unsigned(cell.substr(cell.starts_with('+') ? 1 : minus), style);
  if (!size) return parse_word(cell);
  return minus > 0 ? -*size : *size;
}

bool is_missing_text(std::string_view cell) {
  return cell.size() <= 4 && std::ranges::find(kMissingSpellings, cell) != kMissingSpellings.end();
}

bool could_be_grouped(std::string_view cell, char mark) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  const auto take_digits = [&] {
    const size_t count = std::ranges::find_if_not(cell, is_digit) - cell.begin();
    cell.remove_prefix(count);
    return count;
  };
  if (cell.starts_with('0')) return false;
  if (const size_t leading = take_digits(); leading == 0 || leading > 3 || !cell.starts_with(mark)) return false;
  while (cell.starts_with(mark)) {
    cell.remove_prefix(1);
    if (take_digits() != 3) return false;
  }
  return cell.empty() || (cell[0] == (mark == ',' ? '.' : ',') && cell.find(mark) == std::string_view::npos);
}

bool looks_like_amount(std::string_view cell) {
  const size_t first_digit = std::ranges::find_if(cell, is_digit) - cell.begin();
  if (first_digit == cell.size()) return false;
  const std::string_view prefix = cell.substr(0, first_digit);
  const auto letters = std::ranges::count_if(prefix, [](char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; });
  const bool has_symbol = prefix.find('$') != std::string_view::npos;
  if (prefix.find_first_of("<>") != std::string_view::npos) return false;  // A range, as in "<=50K".
  return letters == 0 ? prefix.size() <= 8
                      : letters <= 3 && (has_symbol || prefix.ends_with(' ') || prefix.ends_with('.'));
}

CellKind kind_of_cell(std::string_view cell) {
  auto value = parse_number(cell, {.decimal = '.', .grouped = true});
  if (!value && cell.find(',') != std::string_view::npos) value = parse_number(cell, {.decimal = ',', .grouped = true});
  if (!value) return CellKind::text;
  return std::isnan(*value) ? CellKind::missing : CellKind::number;
}

std::string quote_cell(std::string_view cell) {
  constexpr size_t kLongest = 60;
  std::string shown = normalize_text(cell.substr(0, 1000 * kLongest));
  if (shown.size() > kLongest) {
    size_t cut = kLongest;
    while ((shown[cut] & 0xc0) == 0x80) --cut;
    shown = shown.substr(0, cut) + "...";
  }
  std::ranges::replace_if(
      shown, [](char c) { return c == '\n' || c == 0; }, ' ');
  return "'" + shown + "'";
}

}  // namespace tapdbg
