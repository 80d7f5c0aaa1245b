#include "tapdbg/data/table_schema.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "tapdbg/base/error.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/formats/csv_reader.h"
#include "tapdbg/formats/csv_sample.h"
#include "tapdbg/formats/unicode.h"

namespace tapdbg {
namespace {

// Looks names up in a header: exactly if it can, and else whatever their case and spacing.
class NameIndex {
 public:
  NameIndex(const CsvLayout& layout, const std::string& file) : layout_(layout), file_(file) {
    for (size_t column = 0; column < layout.names.size(); ++column) {
      exact_.emplace(layout.names[column], column);
      folded_.emplace(fold_name(layout.names[column]), column);
    }
  }

  std::optional<size_t> find(const std::string& name) const {
    auto [first, last] = exact_.equal_range(name);
    if (first == last) std::tie(first, last) = folded_.equal_range(fold_name(normalize_text(name)));
    if (first == last) return std::nullopt;
    if (std::next(first) != last)
      throw InputError("{}:{}: columns {} and {} are both called {}; rename one, or give a position", file_,
                       layout_.first_line - 1, first->second, std::next(first)->second, quote_cell(name));
    return first->second;
  }

  size_t resolve(const ColumnSpec& column) const {
    const auto count = static_cast<int64_t>(layout_.columns);
    if (!column.name) {
      if (column.position >= -count && column.position < count) return (column.position + count) % count;
      if (const auto named = find(std::to_string(column.position)))
        return *named;  // --set cannot tell 2020 from "2020".
      throw InputError("{}: found {}, and {} has {} separated by {}; expected a position from {} to {}", column.key,
                       column.position, file_, counted(count, "column"), separator_name(layout_.separator), -count,
                       count - 1);
    }
    if (const auto position = find(*column.name)) return *position;
    if (layout_.names.empty())
      throw InputError(
          "{}: found the name {}, and {}:{} is a row, not a header; give a position from 0 to {}, or set "
          "data.header to true",
          column.key, quote_cell(*column.name), file_, layout_.first_line, count - 1);
    throw InputError("{}: {}:{} has no column {}; {}", column.key, file_, layout_.first_line - 1,
                     quote_cell(*column.name), suggest(*column.name, layout_.names));
  }

  // An object's keys are text, even where they are positions.
  size_t resolve_key(const std::string& text, const std::string& key) const {
    const std::optional<int64_t> number = find(text) ? std::nullopt : parse_integer(text);
    return resolve(number ? ColumnSpec{key, std::nullopt, *number} : ColumnSpec{key, text});
  }

  std::vector<size_t> resolve_all(const std::vector<ColumnSpec>& columns) const {
    std::vector<size_t> positions;
    std::vector<bool> seen(layout_.columns);
    for (const ColumnSpec& column : columns) {
      const size_t position = positions.emplace_back(resolve(column));
      if (seen[position])
        throw InputError("{}: the column {} is listed twice; keep one", column.key,
                         quote_cell(layout_.name_of(position)));
      seen[position] = true;
    }
    return positions;
  }

 private:
  const CsvLayout& layout_;
  const std::string& file_;
  std::multimap<std::string, size_t> exact_;
  std::multimap<std::string, size_t> folded_;
};

// A stray word among numbers is a mistake, and a number among words is a label.
bool is_mostly_text(const CsvSurvey& survey, size_t column) {
  int64_t lead = 0;
  for (const auto& row : survey.first_rows) {
    if (is_missing_text(row[column])) continue;
    const CellKind kind = kind_of_cell(row[column]);
    lead += (kind == CellKind::text ? 1 : 0) - (kind == CellKind::number ? 1 : 0);
  }
  return lead > 0;
}

// Whether a target holds class names, though the config does not say so. Prices are no classes to a loss that takes
// amounts: they count as numbers, so that the first is refused with its line.
bool holds_class_names(const DataSpec& spec, const std::string& key, const CsvSurvey& survey, size_t column,
                       const std::string& file) {
  if (!is_mostly_text(survey, column)) return false;
  if (!spec.loss_takes_amounts.of(key).value_or(false) ||
      spec.labels.of(key).value_or(LabelForm::values) != LabelForm::values)
    return true;
  std::set<std::string_view> texts;
  for (const auto& row : survey.first_rows)
    if (kind_of_cell(row[column]) == CellKind::text) texts.insert(row[column]);
  const bool amounts = 2 * std::ranges::count_if(texts, looks_like_amount) > std::ssize(texts);
  if (amounts && !spec.numerics.misreads_prices_and_numbered_headers()) return false;
  if (texts.size() <= 2) return true;  // Any loss can tell 0 from 1.
  log_warning(fmt::format(
      "{}: holds text such as {}, which becomes class ids in sorted order, and the loss takes those "
      "for amounts; if that is meant, list the column in data.categorical",
      place_in_table(file, survey.layout.first_line, survey.layout.name_of(column)), quote_cell(*texts.begin())));
  return true;
}

Vocabulary vocabulary_for(const ListedCategories* list) {
  return list == nullptr ? Vocabulary() : Vocabulary::listed(list->texts, list->key);
}

// The features where the config lists none. A forecast also takes the earlier values of its numeric targets.
std::vector<size_t> other_columns(const std::vector<std::pair<FieldId, std::vector<size_t>>>& chosen,
                                  const DataSpec& spec, const CsvSurvey& survey) {
  const bool forecasts = spec.window && spec.window->horizon > 0;
  std::vector<bool> taken(survey.layout.columns);
  for (const auto& [field, positions] : chosen)
    for (const size_t position : positions)
      if (!forecasts || field.kind != FieldKind::target || is_mostly_text(survey, position)) taken[position] = true;
  std::vector<size_t> others;
  for (size_t position = 0; position < taken.size(); ++position)
    if (!taken[position]) others.push_back(position);
  return others;
}

void add_missing_codes(const MissingCodes& given, const NameIndex& index, std::vector<TableSchema::Column>& columns) {
  std::optional<size_t> position;
  if (given.column) position = index.resolve_key(*given.column, given.key);
  for (TableSchema::Column& column : columns) {
    if (position == column.position && column.vocabulary)
      throw InputError("{}: the column holds categories, and a code is one of them; leave it out here", given.key);
    if (position.value_or(column.position) == column.position)
      column.missing_codes.insert(column.missing_codes.end(), given.codes.begin(), given.codes.end());
  }
}

}  // namespace

NumberStyle number_style(const CsvSurvey& survey, const std::vector<size_t>& columns, std::optional<char> decimal) {
  if (decimal) return {.decimal = *decimal, .grouped = true};
  size_t points = 0;
  size_t commas = 0;
  for (const auto& row : survey.first_rows) {
    for (const size_t column : columns) {
      const std::string& cell = row[column];
      if (cell.find('.') != std::string::npos && parse_number(cell, {.decimal = '.'})) ++points;
      if (cell.find(',') != std::string::npos && !could_be_grouped(cell, ',') && parse_number(cell, {.decimal = ','}))
        ++commas;
    }
  }
  return {.decimal = commas > points ? ',' : '.', .either_mark = points + commas == 0};
}

TableSchema::TableSchema(const DataSpec& spec, const CsvSurvey& first, std::string first_file)
    : file(std::move(first_file)),
      layout(first.layout),
      takes_every_column(spec.columns.empty() || spec.columns[0].field.kind != FieldKind::input) {
  const NameIndex index(layout, file);
  std::vector<std::pair<FieldId, std::vector<size_t>>> chosen;
  chosen.reserve(spec.columns.size());
  for (const ColumnGroup& group : spec.columns) chosen.emplace_back(group.field, index.resolve_all(group.columns));
  std::vector<bool> categorical(layout.columns);
  for (const ColumnSpec& column : spec.categorical) categorical[index.resolve(column)] = true;
  std::map<size_t, const ListedCategories*> listed;
  for (const ListedCategories& list : spec.categories) {
    const size_t position = index.resolve_key(list.column, list.key);
    categorical[position] = true;
    listed[position] = &list;
  }
  if (takes_every_column) {
    std::vector<size_t> others = other_columns(chosen, spec, first);
    if (others.empty())
      throw InputError("{}: has no column besides the target; if its cells are not separated by {}, set data.separator",
                       file, separator_name(layout.separator));
    chosen.emplace(chosen.begin(), FieldId(), std::move(others));
  }

  for (const auto& [field, positions] : chosen) {
    groups.push_back({field, columns.size(), positions.size()});
    const bool is_target = field.kind == FieldKind::target;
    if (field.kind != FieldKind::weight) (is_target ? targets : features) += positions.size();
    for (const size_t position : positions) {
      const bool text = (categorical[position] && field.kind != FieldKind::weight) ||
                        (is_target && holds_class_names(spec, field.key, first, position, file));
      if (text && is_target && positions.size() > 1)
        throw InputError("data.target: the column {} of {} holds text labels, so it must be the only target",
                         quote_cell(layout.name_of(position)), file);
      columns.push_back({position, text ? std::optional(vocabulary_for(listed[position])) : std::nullopt});
    }
  }
  for (const ColumnSpec& column : spec.categorical)
    if (const size_t position = index.resolve(column); std::ranges::count(columns, position, &Column::position) == 0)
      throw InputError("{}: {} is not a feature; add it to data.features, or leave it out here", column.key,
                       quote_cell(layout.name_of(position)));
  for (const MissingCodes& given : spec.missing_codes) add_missing_codes(given, index, columns);
}

std::vector<size_t> TableSchema::positions_in(const CsvLayout& other, const std::string& other_file,
                                              bool for_probe) const {
  std::vector<size_t> positions;
  positions.reserve(columns.size());
  if (other.names.empty() || layout.names.empty() || other.names == layout.names) {
    for (const Column& column : columns) positions.push_back(column.position);
    if (other.columns == layout.columns) return positions;
    if (!for_probe || other.columns != features)
      throw InputError("{}:{}: found {} columns, and {} has {}; without a header in both, they must be the same",
                       other_file, other.first_line, other.columns, file, layout.columns);
    positions.resize(features);
    std::iota(positions.begin(), positions.end(), 0);
    return positions;
  }

  const NameIndex index(other, other_file);
  std::vector<bool> unclaimed(other.columns, true);
  for (const Column& column : columns) {
    const std::string& name = layout.names[column.position];
    const auto position = index.find(name);
    if (!position && positions.size() >= features + (for_probe ? 0 : targets)) {
      positions.resize(positions.size() >= features + targets ? features + targets : features);
      break;
    }
    if (!position)
      throw InputError("{}:{}: has no column {}, which {} has; {}", other_file, other.first_line - 1, quote_cell(name),
                       file, suggest(name, other.names));
    positions.push_back(*position);
    unclaimed[*position] = false;
  }
  const size_t spare = std::find(unclaimed.begin(), unclaimed.end(), true) - unclaimed.begin();
  if (spare < other.columns && takes_every_column && !for_probe)
    throw InputError("{}: is not in {}; list the columns to use in data.features",
                     place_in_table(other_file, other.first_line - 1, other.name_of(spare)), file);
  return positions;
}

}  // namespace tapdbg
