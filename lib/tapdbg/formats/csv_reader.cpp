#include "tapdbg/formats/csv_reader.h"

#include <algorithm>
#include <array>

#include "tapdbg/base/error.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/formats/csv_cell.h"
#include "tapdbg/formats/csv_sample.h"

namespace tapdbg {

bool CsvReader::next() {
  while (splitter_.next()) {
    if (line() < layout_.first_line) continue;
    if (splitter_.starts_with_hash() && is_comment()) {
      note_comment();
      continue;
    }
    if (splitter_.fault() != CsvSplitter::Fault::none)
      throw InputError("{}: {}; a quote inside quotes is written twice",
                       place(std::max(splitter_.faulty_cell(), layout_.index_columns) - layout_.index_columns),
                       splitter_.fault() == CsvSplitter::Fault::open_quote
                           ? "a quote opens here and is never closed"
                           : fmt::format("text follows the closing quote, where {} should separate the cells",
                                         separator_name(layout_.separator)));
    if (!fits()) {
      const std::vector<std::string> found(splitter_.cells().begin(), splitter_.cells().end());
      reject_row_width(found, layout_, splitter_.name(), line());
    }
    if (!repeats_header()) return true;
  }
  return false;
}

bool CsvReader::fits() const {
  const size_t width = layout_.index_columns + layout_.columns;
  const auto all = splitter_.cells();
  return all.size() >= width &&
         std::ranges::all_of(all.subspan(width), [](auto cell) { return trim_cell(cell).empty(); });
}

bool CsvReader::is_comment() const {
  constexpr std::array<std::string_view, 7> kSpreadsheetErrors{"#N/A",   "#DIV/0!", "#VALUE!", "#REF!",
                                                               "#NAME?", "#NUM!",   "#NULL!"};
  const std::string_view first = trim_cell(splitter_.cells()[0]);
  if (std::ranges::find(kSpreadsheetErrors, first) != kSpreadsheetErrors.end()) return false;
  return !layout_.text_first || first.size() == 1 || first[1] == ' ' || first[1] == '#' || !fits();
}

void CsvReader::note_comment() {
  const auto all = splitter_.cells();
  if (!fits() || std::ranges::count(all.subspan(1), CellKind::number, kind_of_cell) == 0) return;
  if (rowlike_comments_++ > 0) return;
  const std::vector<std::string> texts(all.begin(), all.end());
  first_rowlike_comment_ =
      fmt::format("{}:{}: skipped {}", name(), line(), quote_cell(join(texts, {&layout_.separator, 1})));
}

void CsvReader::warn_of_skipped_rows() const {
  if (rowlike_comments_ == 0) return;
  log_warning(
      fmt::format("{}{} as a comment, though it has the cells of a row; to keep a row that starts with '#', "
                  "put its first cell in quotes",
                  first_rowlike_comment_,
                  rowlike_comments_ > 1 ? fmt::format(" (the first of {} such lines)", rowlike_comments_) : ""));
}

// As it does where files were joined with `cat`. A row can look like a header of numbers, so that is never assumed.
bool CsvReader::repeats_header() const {
  if (layout_.names.empty() || !cells().back().starts_with(layout_.names.back())) return false;
  return std::ranges::equal(cells(), layout_.names,
                            [](std::string_view cell, const std::string& name) {
                              return normalize_text(trim_cell(without_byte_order_mark(cell))) == name;
                            }) &&
         std::ranges::any_of(layout_.names, [](const auto& name) { return kind_of_cell(name) == CellKind::text; });
}

std::string CsvReader::place(size_t column) const {
  return place_in_table(splitter_.name(), line(), layout_.name_of(column));
}

std::string place_in_table(const std::string& file, int64_t line, const std::string& column) {
  const bool position = column.find_first_not_of("0123456789") == std::string::npos;
  return fmt::format("{}:{}: column {}", file, line, position ? column : quote_cell(column));
}

std::optional<char> other_separator(std::span<const std::string> cells, size_t width, char separator) {
  const std::string line = join(cells, std::string(1, separator));
  const bool has_digits = line.find_first_of("0123456789") != std::string::npos;
  for (const char other : kCsvSeparators) {
    if (other == separator || (other == ' ' && !has_digits)) continue;  // Any title has spaces.
    CsvSplitter splitter(line, "", other);
    if (!splitter.next() || splitter.cells().size() == 1) continue;
    const auto split = splitter.cells();
    const bool numbers = other != ' ' || 2 * std::ranges::count(split, CellKind::number, kind_of_cell) >= width;
    if (numbers && (split.size() == width || split.size() + cells.size() - 1 == width)) return other;
  }
  return std::nullopt;
}

void reject_row_width(std::span<const std::string> cells, const CsvLayout& layout, const std::string& file,
                      int64_t line) {
  const size_t width = layout.index_columns + layout.columns;
  const std::string text = quote_cell(join(cells, std::string(1, layout.separator)));
  const size_t column = std::clamp(cells.size(), layout.index_columns, width) - layout.index_columns;
  const std::string place = place_in_table(file, line, layout.name_of(column));
  if (const auto other = other_separator(cells, width, layout.separator))
    throw InputError("{}: mixed separators: {} has {} where other lines have {}; use one separator throughout", place,
                     text, separator_name(*other), separator_name(layout.separator));
  throw InputError(
      "{}: found {} in {}, expected {} separated by {}; {}, or start a line that is no row with '#'", place,
      counted(std::ssize(cells), "cell"), text, width, separator_name(layout.separator),
      cells.size() < width ? "leave a cell empty for a missing value" : "quote a cell that holds the separator");
}

}  // namespace tapdbg
