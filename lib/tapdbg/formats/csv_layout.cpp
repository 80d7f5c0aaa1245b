#include "tapdbg/formats/csv_layout.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/formats/csv_reader.h"
#include "tapdbg/formats/csv_sample.h"

namespace tapdbg {
namespace {

std::optional<double> whole_number_in(std::string_view cell) {
  double value = 0;
  const bool digits = cell.find_first_not_of("0123456789") == std::string_view::npos;
  return digits && parse_bare_number(cell, '.', value) ? std::optional(value) : std::nullopt;
}

// Tells the header from titles above it and rows below it. A line is only passed over if it cannot be a row.
class HeaderFinder {
 public:
  HeaderFinder(const CsvSample& sample, const CsvHints& hints, const std::string& name)
      : sample_(sample), hints_(hints), name_(name), width_(sample.width) {
    for (const SampledRecord& record : sample.records)
      if (record.fits(width_)) full_width_.push_back(&record);
    if (full_width_.empty()) return;
    for (size_t column = 0; column < width_; ++column) column_kinds_.push_back(usual_kind(column));
    const auto number_columns = static_cast<size_t>(std::ranges::count(column_kinds_, CellKind::number));
    const auto first_row = std::ranges::find_if(full_width_, [&](const SampledRecord* record) {
      return texts_in_number_columns(*record) == 0 && 2 * in_number_columns(*record, CellKind::number) > number_columns;
    });
    all_text_ = number_columns == 0;
    first_row_line_ = (first_row == full_width_.end() ? full_width_.back() : *first_row)->line;
  }

  // The header, with a cell for each column of the file.
  std::optional<SampledRecord> find() const {
    if (full_width_.empty() || hints_.header == false) return std::nullopt;
    if (auto named = find_by_names()) return named;
    if (const SampledRecord* words = line_with_most_words()) {
      if (hints_.header || in_number_columns(*words, CellKind::number) == 0 || numbering_step(*words) > 0)
        return *words;
      reject_as_ambiguous(*words);
    }
    if (auto shifted = find_without_index_name()) return shifted;
    if (auto commented = find_in_comment()) return commented;
    const SampledRecord& first = *full_width_[0];
    if (hints_.header || is_numbered_header(first) || is_joined_header(first) || (all_text_ && is_text_header(first)))
      return first;
    return std::nullopt;
  }

  // Without a header, a line above the table that is anything but a plain title is a row or a header gone wrong.
  int64_t first_line_without_header() const {
    int64_t last_title = 0;
    for (const SampledRecord& record : sample_.records) {
      const bool words_only = std::ranges::count(record.kinds, CellKind::number) == 0;
      const bool one_phrase = record.used == 1 || (sample_.separator == ' ' && !all_text_);
      const bool title = words_only && (one_phrase || hints_.header == false) && !record.faulty &&
                         !other_separator(record.cells, width_, sample_.separator);
      if (!title || full_width_.empty() ||
          (record.fits(width_) && (record.used > 1 || width_ == 1 || !is_padded_title(record))))
        return first_row_with_hash(last_title, record.line);
      last_title = record.line;
    }
    return sample_.records[0].line;
  }

  // pandas and R leave the column of row names unnamed, and pandas names it so when it reads it back.
  bool is_index(const SampledRecord& header, size_t column) const {
    const std::string& name = header.cells[column];
    if (!name.empty() && !name.starts_with("Unnamed: 0")) return false;
    return column_kinds_[column] != CellKind::number ||
           std::ranges::all_of(full_width_, [&](const SampledRecord* record) {
             return record->line <= header.line || whole_number_in(record->cells[column]);
           });
  }

  // A line of words that fills every column is a header as likely as the one below it is.
  std::optional<std::string> doubt_about_header(const SampledRecord& header) const {
    if (width_ == 1 || has_wanted_names(header)) return std::nullopt;
    for (const SampledRecord* record : full_width_) {
      if (record->line >= header.line ||
          std::ranges::count(record->kinds, CellKind::text) + 1 < std::ssize(header.cells) || record->used < width_)
        continue;
      return fmt::format(
          "{}:{}: took {} for the header, and line {} for a title; if that is wrong, remove the line "
          "that is neither header nor row, or give a column by its name",
          name_, header.line, quoted_line(header), record->line);
    }
    return std::nullopt;
  }

  // pandas's column numbers may have gaps, where columns were dropped.
  std::optional<std::string> doubt_about_first_row() const {
    if (hints_.header || full_width_.size() < kEnoughRows) return std::nullopt;
    const SampledRecord& first = *full_width_[0];
    const std::vector<double> numbers = column_numbers(first);
    if (numbers.empty()) return std::nullopt;
    const bool counts_up = numbers.size() > 3 && numbers[0] == 0 && numbers[1] == 1 && numbers[2] == 2;
    const bool all_zero = numbers.size() > 2 && std::ranges::count(numbers, 0) == std::ssize(numbers);
    if (!counts_up && (all_zero || 2 * columns_of_fractions() < width_)) return std::nullopt;
    return fmt::format(
        "{}:{}: took {} for a row, though it could be pandas's column numbers; set data.header to true or false", name_,
        first.line, quoted_line(first));
  }

  bool text_first() const { return !column_kinds_.empty() && column_kinds_[0] == CellKind::text; }

 private:
  static constexpr size_t kEnoughRows = 5;

  std::string quoted_line(const SampledRecord& record) const {
    return quote_cell(join(record.cells, std::string(1, sample_.separator)));
  }

  // "#N/A,2,3" may be the first row. The reader tells it from a comment, as it does further down.
  int64_t first_row_with_hash(int64_t after, int64_t before) const {
    if (full_width_.empty()) return before;
    for (const SampledRecord& record : sample_.hash_lines)
      if (record.line > after && record.line < before && record.fits(width_) &&

          ((width_ == 1 && !all_text_) || in_number_columns(record, CellKind::number) > 0))
        return record.line;
    return before;
  }

  // By the later half of the sample, which is clear of titles and headers.
  CellKind usual_kind(size_t column) const {
    size_t numbers = 0;
    size_t texts = 0;
    for (const SampledRecord* record : std::span(full_width_).subspan(full_width_.size() / 2)) {
      numbers += record->kinds[column] == CellKind::number ? 1 : 0;
      texts += record->kinds[column] == CellKind::text ? 1 : 0;
    }
    if (texts > numbers) return CellKind::text;
    return numbers > 0 ? CellKind::number : CellKind::missing;
  }

  size_t in_number_columns(const SampledRecord& record, CellKind kind) const {
    size_t count = 0;
    for (size_t column = 0; column < width_; ++column)
      count += column_kinds_[column] == CellKind::number && record.kinds[column] == kind ? 1 : 0;
    return count;
  }
  size_t texts_in_number_columns(const SampledRecord& record) const {
    return in_number_columns(record, CellKind::text);
  }

  // A spreadsheet pads a title with separators.
  bool is_padded_title(const SampledRecord& record) const { return width_ > 2 && texts_in_number_columns(record) > 0; }

  bool recurs(const SampledRecord& record, size_t column) const {
    return std::ranges::any_of(full_width_, [&](const SampledRecord* other) {
      return other != &record && other->cells[column] == record.cells[column];
    });
  }

  bool has_wanted_names(const SampledRecord& record) const {
    if (hints_.names.empty()) return false;
    std::set<std::string> folded;
    for (const std::string& cell : record.cells) folded.insert(fold_name(normalize_text(cell)));
    return std::ranges::all_of(hints_.names, [&](const auto& name) { return folded.contains(fold_name(name)); });
  }

  std::optional<SampledRecord> find_by_names() const {
    const bool distinctive =
        hints_.names.size() > 2 || std::ranges::count(hints_.names, CellKind::text, kind_of_cell) > 0;
    for (const SampledRecord* record : full_width_) {
      if (record->line > first_row_line_) break;
      if (!has_wanted_names(*record)) continue;
      // A row may hold a number or a label that is spelt like the name. Other rows then have that label too.
      bool like_a_row = !distinctive && texts_in_number_columns(*record) == 0 && numbering_step(*record) <= 0;
      for (size_t column = 0; column < width_ && !all_text_ && texts_in_number_columns(*record) == 0; ++column)
        like_a_row = like_a_row || (record->kinds[column] == CellKind::text && recurs(*record, column));
      if (!like_a_row) return *record;
    }
    return std::nullopt;
  }

  // Of the lines above the rows that have words where numbers belong, the one with the most different words.
  const SampledRecord* line_with_most_words() const {
    const SampledRecord* best = nullptr;
    size_t most = 0;
    for (const SampledRecord* record : full_width_) {
      if (record->line > first_row_line_) break;
      if (texts_in_number_columns(*record) == 0 || (record->used == 1 && is_padded_title(*record))) continue;
      std::set<std::string_view> words;
      for (size_t column = 0; column < width_; ++column)
        if (record->kinds[column] == CellKind::text) words.insert(record->cells[column]);
      const bool after_gap = best != nullptr && record->line > best->line + 1;
      if (words.size() > most || (words.size() == most && after_gap)) {
        best = record;
        most = words.size();
      }
    }
    return best;
  }

  // R's write.table gives the row names no cell in the header.
  std::optional<SampledRecord> find_without_index_name() const {
    if (full_width_[0] == sample_.records.data()) return std::nullopt;
    SampledRecord header = *(full_width_[0] - 1);
    if (header.faulty || header.used + 1 != width_ || std::ranges::count(header.kinds, CellKind::number) > 0 ||
        (header.used == 1 && !has_wanted_names(header)))
      return std::nullopt;
    header.cells.insert(header.cells.begin(), "");
    const bool distinct = std::ranges::none_of(full_width_, [&](const SampledRecord* row) { return recurs(*row, 0); });
    return distinct && is_index(header, 0) ? std::optional(header) : std::nullopt;
  }

  // numpy.savetxt writes "# a,b,c". Only a user's word tells that from a comment, but "# of rooms" is a name.
  std::optional<SampledRecord> find_in_comment() const {
    std::optional<SampledRecord> found;
    for (SampledRecord header : sample_.hash_lines) {
      if (header.line >= full_width_[0]->line) break;
      if (header.cells[0].starts_with("# of ") && header.fits(width_) && sample_.separator != ' ' && width_ > 1 &&
          header.line + 1 == full_width_[0]->line && std::ranges::count(header.kinds, CellKind::number) == 0 &&
          !hints_.numerics.misreads_prices_and_numbered_headers())
        return header;
      if (header.cells[0] != "#") {
        header.cells[0] = trim_cell(std::string_view(header.cells[0]).substr(1));
      } else if (header.used > width_) {
        header.cells.erase(header.cells.begin());
        --header.used;
      }
      if (header.fits(width_) && ((hints_.header && !all_text_) || has_wanted_names(header))) found = std::move(header);
    }
    return found;
  }

  // The step between a line's numbers if they count up evenly, as years and wavelengths do, and the next line's do not.
  double numbering_step(const SampledRecord& record) const {
    const auto step_of = [](const SampledRecord& line) {
      std::vector<double> numbers;
      for (size_t column = 0; column < line.used; ++column)
        if (line.kinds[column] == CellKind::number)
          numbers.push_back(whole_number_in(line.cells[column]).value_or(NAN));
      const double step = numbers.size() > 1 ? numbers[1] - numbers[0] : 0;
      return std::ranges::adjacent_find(numbers, [&](double a, double b) { return b - a != step; }) == numbers.end()
                 ? step
                 : 0;
    };
    const bool last = &record == &sample_.records.back();
    return last || step_of(*(&record + 1)) > 0 ? 0 : step_of(record);
  }

  // A header without a word where a number belongs: "0,1,2,3" from pandas, or "400,410,420,label".
  bool is_numbered_header(const SampledRecord& first) const {
    const double step = numbering_step(first);
    if (step <= 0) return false;
    bool unlike_its_column = false;
    bool has_unique_word = false;
    const auto below = std::span(full_width_).subspan(1);
    for (size_t column = 0; column < width_ && !below.empty(); ++column) {
      const auto has_point = [&](const SampledRecord* row) {
        return row->cells[column].find_first_of(".,") != std::string::npos;
      };
      const auto repeats = [&](const SampledRecord* row) { return recurs(*row, column); };
      if (first.kinds[column] == CellKind::number) {
        unlike_its_column =
            unlike_its_column || column_kinds_[column] == CellKind::text || std::ranges::all_of(below, has_point);
      } else if (first.kinds[column] == CellKind::text) {
        has_unique_word =
            has_unique_word || (!repeats(&first) && 2 * std::ranges::count_if(below, repeats) > std::ssize(below));
      }
    }
    const bool from_zero = step == 1 && (first.cells[0] == "0" || (first.cells[0].empty() && first.cells[1] == "0"));
    const auto numbers = std::ranges::count(first.kinds, CellKind::number);
    const bool all_numbers = std::ranges::count(first.kinds, CellKind::text) == 0;
    if (from_zero && first.cells[0].empty()) return true;
    if (has_unique_word && (from_zero || numbers > 2)) {
      if (unlike_its_column) return true;
      reject_as_ambiguous(first);
    }
    if (from_zero && all_numbers && unlike_its_column && numbers > 2) return true;
    const bool like_years = unlike_its_column && numbers > 2 && first.cells[0].size() > 2;
    if (all_numbers && (like_years || (from_zero && (unlike_its_column || numbers > 3)))) reject_as_ambiguous(first);
    return false;
  }

  // The cells of a line, if all could be pandas's names for columns that have none. An index column's name is empty.
  std::vector<double> column_numbers(const SampledRecord& record) const {
    std::vector<double> numbers;
    for (size_t column = record.cells[0].empty() ? 1 : 0; column < width_; ++column) {
      std::string_view cell = record.cells[column];
      // On reading, pandas renames a second "0" to "0.1".
      if (cell.ends_with(".1") && std::ranges::count(numbers, whole_number_in(cell.substr(0, cell.size() - 2))) > 0)
        cell.remove_suffix(2);
      const auto number = whole_number_in(cell);
      if (!number || *number > static_cast<double>(2 * width_)) return {};
      numbers.push_back(*number);
    }
    return numbers;
  }

  // How many columns have a fraction or a word in nearly every line after the first.
  size_t columns_of_fractions() const {
    const auto below = std::span(full_width_).subspan(1);
    size_t count = 0;
    for (size_t column = 0; column < width_; ++column) {
      const auto fractions = std::ranges::count_if(below, [&](const SampledRecord* row) {
        return row->kinds[column] == CellKind::text || row->cells[column].find_first_of(".,") != std::string::npos;
      });
      count += 5 * fractions >= 4 * std::ssize(below) ? 1 : 0;
    }
    return count;
  }

  // pandas's column numbers start again where frames were joined: "0,1,2,0".
  bool is_joined_header(const SampledRecord& first) const {
    if (hints_.numerics.misreads_prices_and_numbered_headers() || full_width_.size() < kEnoughRows) return false;
    const std::vector<double> numbers = column_numbers(first);
    const auto breaks_the_count = [](double a, double b) { return b != 0 && b != a + 1; };
    if (numbers.size() < 3 || numbers[0] != 0 || std::ranges::max(numbers) == 0 ||
        std::ranges::adjacent_find(numbers, breaks_the_count) != numbers.end())
      return false;
    if (first.cells[0].empty() && is_index(first, 0) && !recurs(first, 0)) return true;
    return 2 * columns_of_fractions() >= width_;
  }

  // In a table without numbers, a header's words are those that do not come again.
  bool is_text_header(const SampledRecord& first) const {
    size_t recurring = 0;
    for (size_t column = 0; column < width_; ++column) recurring += recurs(first, column) ? 1 : 0;
    if (recurring > 0 && 2 * recurring < width_) reject_as_ambiguous(first);
    return recurring == 0;
  }

  [[noreturn]] void reject_as_ambiguous(const SampledRecord& record) const {
    std::string evidence = "the line " + quoted_line(record);
    for (size_t column = width_; column-- > 0;)
      if (column_kinds_[column] == CellKind::number && record.kinds[column] == CellKind::text)
        evidence =
            fmt::format("column {}: found {} beside numbers, so the line", column, quote_cell(record.cells[column]));
    throw InputError("{}:{}: {} could be a header or a row; set data.header to true or false", name_, record.line,
                     evidence);
  }

  const CsvSample& sample_;
  const CsvHints& hints_;
  const std::string& name_;
  size_t width_;
  std::vector<const SampledRecord*> full_width_;
  std::vector<CellKind> column_kinds_;
  bool all_text_ = false;
  int64_t first_row_line_ = 0;  // The first line that is surely a row.
};

}  // namespace

CsvSurvey survey_csv(ByteStream stream, const CsvHints& hints) {
  const std::string name = stream.name();
  CsvSample sample = sample_csv(TextStream(std::move(stream), hints.encoding), hints.separator);
  if (sample.records.empty()) throw InputError("{}: is empty; expected a table with a row for each sample", name);
  const HeaderFinder finder(sample, hints, name);

  CsvSurvey survey{{.separator = sample.separator, .text_first = finder.text_first(), .encoding = hints.encoding}};
  CsvLayout& layout = survey.layout;
  const auto header = finder.find();
  survey.warning = header ? finder.doubt_about_header(*header) : finder.doubt_about_first_row();
  if (header) {
    layout.first_line = header->line + 1;
    while (layout.index_columns + 1 < sample.width && finder.is_index(*header, layout.index_columns))
      ++layout.index_columns;
    for (size_t column = layout.index_columns; column < sample.width; ++column)
      layout.names.push_back(normalize_text(header->cells[column]));
  } else {
    layout.first_line = finder.first_line_without_header();
  }
  layout.columns = sample.width - layout.index_columns;
  for (SampledRecord& record : sample.records) {
    if (record.line < layout.first_line) continue;
    // Said now, a bad line is not mistaken for a column that is missing.
    if (!record.fits(sample.width) && !record.faulty) reject_row_width(record.cells, layout, name, record.line);
    if (record.faulty) break;
    record.cells.resize(sample.width);
    record.cells.erase(record.cells.begin(), record.cells.begin() + static_cast<ptrdiff_t>(layout.index_columns));
    survey.first_rows.push_back(std::move(record.cells));
  }
  return survey;
}

}  // namespace tapdbg
