#include "tapdbg/data/table_files.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tapdbg/base/error.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/tensor.h"
#include "tapdbg/base/text.h"
#include "tapdbg/data/paths.h"
#include "tapdbg/formats/array_reader.h"
#include "tapdbg/formats/csv_reader.h"
#include "tapdbg/formats/csv_totals.h"

namespace tapdbg {
namespace {

class TableCursor final : public RowCursor {
 public:
  TableCursor(const TableFile& file, TableSchema& schema, size_t required, Unknown unknown)
      : reader_(file.content.open(), *file.layout, file.style.decimal),
        schema_(schema),
        style_(file.style),
        width_(file.positions->size()),
        required_(required),
        unknown_(unknown) {
    if (!file.opened) totals_.emplace();
    for (size_t element = 0; element < width_; ++element)
      (schema.columns[element].vocabulary ? texts_ : numbers_).push_back({element, (*file.positions)[element]});
    for (const Slot slot : numbers_)
      for (const float code : schema.columns[slot.element].missing_codes)
        missing_codes_.emplace_back(slot.element, code);
  }

  int64_t read(float* rows, int64_t count) override {
    int64_t done = 0;
    for (; done < count && reader_.next(); ++done) {
      float* row = rows + done * width_;
      const auto numbers = reader_.numbers();
      for (const Slot slot : numbers_)
        row[slot.element] = std::isnan(numbers[slot.column]) ? parse_float(slot) : numbers[slot.column];
      for (const Slot slot : texts_) row[slot.element] = NAN;
      if (totals_) totals_->add(reader_.line(), reader_.cells_with_row_name(), {row, width_});
      for (const auto& [element, code] : missing_codes_)
        if (row[element] == code) row[element] = NAN;
      if (!texts_.empty()) read_texts(row);
    }
    if (done < count && totals_) {
      reader_.warn_of_skipped_rows();
      if (unknown_cells_ > 0)
        log_note(fmt::format("{}, so its one-hot columns are zeros{}", first_unknown_,
                             unknown_cells_ > 1 ? fmt::format(" (the first of {} such cells)", unknown_cells_) : ""));
      std::exchange(totals_, std::nullopt)->warn(reader_.name());
    }
    return done;
  }

  void skip(int64_t count) override {
    for (; count > 0; --count) reader_.next();
  }

 private:
  struct Slot {
    size_t element;
    size_t column;
  };

  float parse_float(Slot slot) const {
    auto value = static_cast<float>(parse(slot));
    flush_subnormals({&value, 1});
    return value;
  }

  double parse(Slot slot) const {
    if (double value = 0; parse_bare_number(reader_.cells()[slot.column], style_.decimal, value)) return value;
    const std::string_view cell = text_at(slot);
    if (const auto value = parse_number(cell, style_)) return *value;
    std::string advice = "if the column holds categories list it in data.categorical, or leave it out of data.features";
    if (slot.element >= schema_.features)
      advice = "if the targets are class names, list the column in data.categorical";
    if (looks_like_amount(cell)) advice = "write amounts without spaces, currency signs or units; " + advice;
    if (kind_of_cell(cell) == CellKind::number)
      advice = fmt::format(R"(the decimal mark seems to be '{}'; set data.decimal to "." or ",", and the other mark )"
                           "may then group thousands",
                           style_.decimal);
    throw InputError("{}: found {}, expected a number; {}", reader_.place(slot.column), quote_cell(cell), advice);
  }

  void read_texts(float* row) {
    // A text that only dropped rows have is no category.
    const auto lacks_number = [&](Slot slot) { return slot.element < required_ && std::isnan(row[slot.element]); };
    const auto lacks_text = [&](Slot slot) { return slot.element < required_ && is_missing_text(text_at(slot)); };
    const bool dropped =
        required_ > 0 && (std::ranges::any_of(numbers_, lacks_number) || std::ranges::any_of(texts_, lacks_text));
    for (const Slot slot : texts_) {
      const std::string_view cell = text_at(slot);
      row[slot.element] = dropped || is_missing_text(cell) ? NAN : static_cast<float>(number_of_text(slot, cell));
    }
  }

  std::string_view text_at(Slot slot) const { return trim_cell(reader_.cells()[slot.column]); }

  int32_t number_of_text(Slot slot, std::string_view cell) {
    Vocabulary& vocabulary = *schema_.columns[slot.element].vocabulary;
    if (const auto number = vocabulary.number_of(cell, style_)) return *number;
    if (!vocabulary.closed())
      throw InputError("{}: has more different values than the limit of {}; leave the column out with data.features",
                       reader_.place(slot.column), kMaxCategories);
    const bool is_feature = slot.element < schema_.features;
    const auto describe = [&] {
      return fmt::format("found the {} {}, which {}", is_feature ? "category" : "label", quote_cell(cell),
                         vocabulary.is_listed() ? "data.categories does not list" : "the training data does not have");
    };
    if (!is_feature || unknown_ == Unknown::error)
      throw InputError("{}: {}{}; {}", reader_.place(slot.column), describe(),
                       is_feature ? R"( (data.unknown "zeros" lets it through))" : "",
                       suggest(cell, vocabulary.sorted()));
    if (unknown_cells_++ == 0) first_unknown_ = reader_.place(slot.column) + ": " + describe();
    return Vocabulary::kUnknown;
  }

  CsvReader reader_;
  TableSchema& schema_;
  NumberStyle style_;
  size_t width_;
  size_t required_;
  Unknown unknown_;
  int64_t unknown_cells_ = 0;
  std::string first_unknown_;
  std::vector<Slot> numbers_;
  std::vector<Slot> texts_;
  std::vector<std::pair<size_t, float>> missing_codes_;  // Each with its element of a row.
  std::optional<TotalsFinder> totals_;
};

// Thousands of files with one header keep one copy of it.
template <typename Value>
std::shared_ptr<const Value> shared_if_equal(Value value, const std::shared_ptr<const Value>& earlier) {
  return earlier && *earlier == value ? earlier : std::make_shared<const Value>(std::move(value));
}

CsvSurvey survey_with_names(ByteStream stream, const DataSpec& spec, std::vector<std::string> names) {
  if (is_array(stream))
    throw InputError(R"({}: is an array, not a table; name arrays as in "train": {{"x": "x.npy", "y": "y.npy"}})",
                     stream.name());
  return survey_csv(std::move(stream), {spec.header, spec.separator, std::move(names), spec.encoding, spec.numerics});
}

// A later file's header is known by the first one's names.
std::vector<std::string> header_names(const TableSchema& schema, bool for_probe) {
  std::vector<std::string> names;
  for (size_t i = 0; i < schema.features + (for_probe ? 0 : schema.targets) && !schema.layout.names.empty(); ++i)
    names.push_back(schema.layout.names[schema.columns[i].position]);
  return names;
}

// Rows to predict often come with a column for the answers.
bool has_blank_targets(const CsvSurvey& survey, std::span<const size_t> positions, const TableSchema& schema) {
  if (schema.targets == 0 || positions.size() <= schema.features || survey.first_rows.empty()) return false;
  for (const std::vector<std::string>& row : survey.first_rows)
    for (const size_t position : positions.subspan(schema.features, schema.targets))
      if (!is_missing_text(trim_cell(row[position]))) return false;
  return true;
}

std::vector<std::string> names_in(const DataSpec& spec) {
  std::vector<std::string> names;
  const auto add = [&](const std::vector<ColumnSpec>& columns) {
    for (const ColumnSpec& column : columns)
      if (column.name) names.push_back(*column.name);
  };
  for (const ColumnGroup& group : spec.columns) add(group.columns);
  add(spec.categorical);
  return names;
}

// It takes rows to tell text labels from numbers, and the first of many parts may have none.
std::shared_ptr<TableSchema> settle_schema(const std::vector<std::string>& paths, const DataSpec& spec,
                                           const CsvSurvey& first) {
  for (size_t i = 1; i < paths.size() && first.first_rows.empty(); ++i) {
    const CsvSurvey survey = survey_with_names(open_data_file(paths[i]), spec, names_in(spec));
    if (!survey.first_rows.empty()) return std::make_shared<TableSchema>(spec, survey, shown_path(paths[i]));
  }
  return std::make_shared<TableSchema>(spec, first, shown_path(paths[0]));
}

}  // namespace

TableFiles::TableFiles(const std::vector<std::string>& paths, const DataSpec& spec, std::shared_ptr<TableSchema> schema,
                       std::optional<ProbeUse> probe)
    : schema_(std::move(schema)), unknown_(spec.unknown) {
  const bool for_probe = probe.has_value();
  bool warned = false;  // Files of one glob are mostly alike.
  for (const std::string& path : paths) {
    const DataFile content(path);
    CsvSurvey survey =
        survey_with_names(content.open(), spec, schema_ ? header_names(*schema_, for_probe) : names_in(spec));
    if (survey.warning && !std::exchange(warned, true)) log_warning(*survey.warning);
    if (!schema_) schema_ = settle_schema(paths, spec, survey);
    std::vector<size_t> positions = schema_->positions_in(survey.layout, shown_path(path), for_probe);
    if (for_probe && has_blank_targets(survey, positions, *schema_)) {
      log_note(fmt::format("{}: the target is empty in the first rows, so it is left out", shown_path(path)));
      positions.resize(schema_->features);
    }
    const NumberStyle style = number_style(survey, positions, spec.decimal);
    const TableFile earlier = files_.empty() ? TableFile{content} : files_.back();
    if (earlier.positions && earlier.positions->size() != positions.size())
      throw InputError("{} and {}: only one has the target or the sample weight; expected both or neither",
                       shown_path(earlier.content.path()), shown_path(path));
    files_.push_back({content, shared_if_equal(std::move(survey.layout), earlier.layout), style,
                      shared_if_equal(std::move(positions), earlier.positions)});
  }
  if (spec.missing == Missing::drop)
    required_ = probe == ProbeUse::predict ? schema_->features : schema_->columns.size();
}

RowFormat TableFiles::format() const {
  RowFormat format;
  for (const TableSchema::Group& group : schema_->groups)
    if (group.first < files_[0].positions->size()) format.add(group.field.kind, static_cast<int64_t>(group.count));
  return format;
}

std::unique_ptr<RowCursor> TableFiles::open(size_t file) {
  auto cursor = std::make_unique<TableCursor>(files_[file], *schema_, required_, unknown_);
  if (!files_[file].opened) files_[file].opened = true;  // Later, threads share the files and may only read.
  return cursor;
}

Source TableFiles::locate(size_t file, int64_t row, std::optional<Cell> cell) const {
  const TableFile& table = files_[file];
  // Unchecked, so that the NaN of a run that holds its rows is reported even if the file has been edited since.
  CsvReader reader(open_data_file(table.content.path()), *table.layout);
  for (int64_t i = 0; i <= row; ++i)
    if (!reader.next()) throw InputError("{}: changed while it was in use", reader.name());
  Source source{reader.name(), reader.line()};
  const size_t element = cell ? schema_->groups[cell->field].first + cell->element : 0;
  if (cell && element < table.positions->size()) source.column = table.layout->name_of((*table.positions)[element]);
  return source;
}

std::string TableFiles::place(size_t file, int64_t row, Cell cell) const {
  const Source source = locate(file, row, cell);
  return place_in_table(source.file, source.line.value_or(0), source.column.value_or(""));
}

std::vector<std::string> TableFiles::paths() const {
  std::vector<std::string> all(files_.size());
  std::ranges::transform(files_, all.begin(), [](const TableFile& file) { return file.content.path(); });
  return all;
}

}  // namespace tapdbg
