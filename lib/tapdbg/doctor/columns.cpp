#include "tapdbg/doctor/columns.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <set>

#include "tapdbg/base/text.h"
#include "tapdbg/data/missing_codes.h"
#include "tapdbg/doctor/remedies.h"
#include "tapdbg/json/json_line.h"

namespace tapdbg {
namespace {

// One of `width` columns. The rows of a window follow each other.
std::vector<float> column_of(const SampleTable& table, size_t column, size_t width) {
  std::vector<float> values;
  for (size_t i = column; i < table.values.size(); i += width) values.push_back(table.values[i]);
  return values;
}

// A column of the file, and the features that it becomes.
struct FileColumn {
  std::string name;
  size_t first = 0;
  size_t count = 1;
  bool categorical = false;
};

// The features of a categorical column are named COLUMN=VALUE.
std::vector<FileColumn> file_columns(const Trial& trial) {
  const std::vector<std::string>& names = trial.survey->feature_names;
  std::vector<FileColumn> columns;
  for (size_t i = 0; i < names.size(); ++i) {
    const bool categorical = !trial.spec.data->categorical.empty() && names[i].find('=') != std::string::npos;
    const std::string name = categorical ? names[i].substr(0, names[i].find('=')) : names[i];
    if (categorical && !columns.empty() && columns.back().categorical && columns.back().name == name)
      ++columns.back().count;
    else
      columns.push_back({name, i, 1, categorical});
  }
  return columns;
}

// Each row's number, or the position of its category. A gap is NaN, even if it was filled with the mean.
std::vector<float> cells_of(const Trial& trial, const SplitSurvey& split, const FileColumn& column) {
  std::vector<float> cells(split.x.rows, NAN);
  for (int64_t row = 0; row < split.x.rows; ++row) {
    for (size_t i = column.first; i < column.first + column.count; ++i) {
      const Spread& spread = trial.survey->train.features[i];
      const float value = split.x.row(row)[i];
      const bool filled =
          trial.spec.data->missing == Missing::mean && std::abs(value - spread.mean) < 1e-4 * deviation(spread);
      if (!filled && (!column.categorical || (value == spread.max && spread.variance > 0)))
        cells[row] = column.categorical ? static_cast<float>(i) : value;
    }
  }
  return cells;
}

// Whether each value of the target goes with one of the column, which no other has. That is no chance if it holds for
// many rows that neither have the commonest value nor are the first with theirs.
bool pairs_with(std::span<const float> cells, std::span<const float> target) {
  constexpr int64_t kFewestWitnesses = 10;
  std::map<float, float> by_cell;
  std::map<float, float> by_target;
  std::map<float, int64_t> counts;
  for (size_t i = 0; i < target.size(); ++i) {
    if (std::isnan(cells[i]) || std::isnan(target[i])) continue;
    if (by_cell.try_emplace(cells[i], target[i]).first->second != target[i] ||
        by_target.try_emplace(target[i], cells[i]).first->second != cells[i])
      return false;
    ++counts[target[i]];
  }
  int64_t repeats = 0;
  int64_t most = 0;
  for (const auto& [value, count] : counts) {
    repeats += count - 1;
    most = std::max(most, count - 1);
  }
  return repeats - most >= kFewestWitnesses && 2 * repeats >= std::ssize(target);
}

double median_size(std::vector<float> values) {
  for (float& value : values) value = std::abs(value);
  std::ranges::nth_element(values, values.begin() + std::ssize(values) / 2);
  return values[values.size() / 2];
}

// Whether the target is the column in other units, but for rounding. A close correlation is not enough: outliers make
// one, and so do yesterday's value in a series and the largest term of a sum.
bool copies_amounts(std::vector<float> cells, std::vector<float> target,
                    const std::vector<std::vector<float>>& all_cells) {
  std::vector<size_t> rows;
  for (size_t i = 0; i < cells.size(); ++i)
    if (std::isfinite(cells[i]) && std::isfinite(target[i])) rows.push_back(i);
  const auto complete = [&](std::vector<float> values) {
    for (size_t i = 0; i < rows.size(); ++i) values[i] = values[rows[i]];
    values.resize(rows.size());
    return values;
  };
  if (2 * rows.size() < cells.size()) return false;
  cells = complete(std::move(cells));
  target = complete(std::move(target));
  const double agreement = correlation(cells, target);
  if (std::abs(agreement) <= 0.9999) return false;
  const Spread from = spread_of_values(cells);
  const Spread to = spread_of_values(target);
  const double slope = agreement * deviation(to) / deviation(from);
  std::vector<float> misses(target.size());
  std::vector<float> steps;  // From one row's target to the next that differs.
  for (size_t i = 0; i < target.size(); ++i) {
    misses[i] = static_cast<float>(target[i] - to.mean - slope * (cells[i] - from.mean));
    if (i > 0 && target[i] != target[i - 1]) steps.push_back(target[i] - target[i - 1]);
  }
  if (steps.size() < 10 || median_size(misses) > 0.02 * median_size(steps)) return false;
  const double chance = 4 / std::sqrt(static_cast<double>(rows.size()));
  return std::ranges::none_of(all_cells, [&](const std::vector<float>& other) {
    return std::abs(correlation(complete(other), misses)) > std::clamp(chance, 0.3, 0.9);
  });
}

// With names; and for a table without a header, whose names are positions that take no quotes.
std::vector<Remedy> without_columns(const Trial& trial, const std::set<std::string>& dropped) {
  std::vector<std::string> features;
  std::vector<std::string> categorical;
  bool drops_category = false;
  const auto add_once = [&](const std::string& name) {
    if (std::ranges::count(categorical, name) == 0) categorical.push_back(name);
  };
  for (const FileColumn& column : file_columns(trial)) {
    if (!dropped.contains(column.name)) features.push_back(column.name);
    drops_category = drops_category || (column.categorical && dropped.contains(column.name));
  }
  if (features.empty()) return {};
  for (const Trial* view : trial.views()) {
    for (const FileColumn& column : file_columns(*view))
      if (column.categorical && !dropped.contains(column.name)) add_once(column.name);
    if (view->survey->has_class_names) add_once(view->survey->target_names[0]);
  }
  std::vector<Remedy> remedies;
  for (const bool quoted : {true, false}) {
    const auto change = [&](const std::string& key, std::vector<std::string> names) {
      if (quoted) std::ranges::transform(names, names.begin(), json_string);
      return fmt::format("{}=[{}]", key, join(names, ","));
    };
    Remedy& remedy = remedies.emplace_back(Remedy{change(dotted("data.features", trial.outline.input.key), features)});
    if (drops_category) remedy.push_back(change("data.categorical", categorical));
  }
  return remedies;
}

// Those that the config has already, and must keep.
void add_given_codes(const Trial& trial, std::span<const ColumnSample> columns, std::vector<FoundCode>& found) {
  for (const MissingCodes& given : trial.spec.data->missing_codes) {
    for (size_t i = 0; i < columns.size(); ++i) {
      const bool is_meant =
          given.column ? *given.column == columns[i].name : columns[i].name.find('=') == std::string::npos;
      for (const float code : is_meant ? given.codes : std::vector<float>()) found.push_back({i, code});
    }
  }
}

}  // namespace

Hypotheses missing_codes(const Trial& trial) {
  const DataSurvey& survey = *trial.survey;
  if (!survey.stored) return {};
  std::vector<ColumnSample> columns;
  std::vector<bool> reach_model;  // Preprocessing may deal with the codes. If it only scales a column, it does not.
  const auto add = [&](const SampleTable& stored, const SampleTable& given, const std::vector<std::string>& names) {
    for (size_t i = 0; i < names.size(); ++i) {
      const std::vector<float>& values =
          columns.emplace_back(ColumnSample{names[i], column_of(stored, i, names.size())}).values;
      std::vector<float> seen = column_of(given, i, names.size());
      std::vector<float> known = values;
      if (seen.size() == known.size() && std::erase_if(known, [](float v) { return std::isnan(v); }) > 0)
        std::erase_if(seen, [](float v) { return std::isnan(v); });
      reach_model.push_back(seen.size() == known.size() && std::abs(correlation(known, seen)) > 0.9999);
    }
  };
  add(survey.stored->x, survey.train.x, survey.feature_names);
  if (survey.goal == Goal::amounts) add(survey.stored->y, survey.train.y, survey.target_names);
  std::vector<FoundCode> found = find_missing_codes(columns);
  std::erase_if(found, [&](const FoundCode& each) { return !reach_model[each.column]; });
  if (found.empty()) return {};

  const bool in_target = found.back().column >= survey.feature_names.size();
  const FoundCode shown = in_target ? found.back() : std::ranges::max(found, {}, &FoundCode::count);
  const std::string& name = in_target ? trial.outline.y_true : trial.outline.x;
  const std::string evidence =
      fmt::format("'{}' is {} in {} of {} rows, and otherwise runs from {:.4g} to {:.4g}{}", columns[shown.column].name,
                  shown.code, shown.count, columns[shown.column].values.size(), shown.least, shown.greatest,
                  found.size() > 1 ? fmt::format("; {} columns have such a code for a missing value", found.size())
                                   : ", so that seems to stand for a missing value");
  add_given_codes(trial, columns, found);
  const std::string codes = "data.missing_codes=" + missing_codes_json(found, columns);
  // A target that is filled in would be learned as if it were true.
  const bool drops = in_target || trial.spec.data->missing == Missing::drop;
  return {{kDefiniteFault, name, evidence, name, {{codes, drops ? "data.missing=drop" : "data.missing=mean"}}}};
}

Hypotheses target_leak(const Trial& trial) {
  const DataSurvey& survey = *trial.survey;
  const auto target_of = [&](const SplitSurvey& split) {
    return survey.goal == Goal::classes ? split.labels : split.y.values;
  };
  const SampleTable& x = survey.train.x;
  std::vector<float> target = target_of(survey.train);
  if (x.rows < 30 || x.columns() < 3 || std::ssize(target) != x.rows || std::ssize(survey.feature_names) != x.columns())
    return {};
  const std::vector<FileColumn> columns = file_columns(trial);
  std::vector<std::vector<float>> cells;
  cells.reserve(columns.size());
  for (const FileColumn& column : columns) cells.push_back(cells_of(trial, survey.train, column));
  if (survey.validation && std::ssize(target_of(*survey.validation)) == survey.validation->x.rows) {
    std::ranges::copy(target_of(*survey.validation), std::back_inserter(target));
    for (size_t i = 0; i < columns.size(); ++i)
      std::ranges::copy(cells_of(trial, *survey.validation, columns[i]), std::back_inserter(cells[i]));
  }
  Hypothesis found{.weight = kDefiniteFault, .where = trial.outline.x};
  std::set<std::string> leaks;
  for (size_t i = 0; i < columns.size(); ++i) {
    const bool paired = pairs_with(cells[i], target);
    if (!paired && (columns[i].categorical || !copies_amounts(cells[i], target, cells))) continue;
    leaks.insert(columns[i].name);
    if (leaks.size() > 1) continue;
    found.evidence = fmt::format(
        "'{}' gives the target away: {} in {} rows", columns[i].name,
        paired ? "it has one value for each of the target's" : "but for its units and rounding, it is the target",
        target.size());
    found.watch = columns[i].count == 1 ? fmt::format("{}[:, {}]", trial.outline.x, columns[i].first)
                                        : fmt::format("{}[:, {}:{}]", trial.outline.x, columns[i].first,
                                                      columns[i].first + columns[i].count);
  }
  // Where most columns are the target, that is the task and no accident.
  if (leaks.empty() || 2 * leaks.size() > columns.size()) return {};
  if (leaks.size() > 1) found.evidence += fmt::format(", and so do {} more", leaks.size() - 1);
  found.remedies = without_columns(trial, leaks);
  return {found};
}

Hypotheses inflated_flags(const Trial& trial) {
  const DataSurvey& survey = *trial.survey;
  const std::vector<Spread>& features = survey.train.features;
  if (!survey.stored || trial.spec.data->normalize.of(trial.outline.input.key) != Normalization::standard ||
      features.size() != survey.stored->features.size() || features.size() != survey.feature_names.size())
    return {};
  const auto size_of = [&](size_t i) { return is_flag(survey.stored->features[i]) ? features[i].max : 0; };
  size_t worst = 0;
  for (size_t i = 0; i < features.size(); ++i) worst = size_of(i) > size_of(worst) ? i : worst;
  if (size_of(worst) < 8) return {};
  return {{kCause,
           trial.outline.x,
           fmt::format("'{}' is 1 in {:.2g}% of the rows, and standardizing makes that {:.3g}",
                       survey.feature_names[worst], 100 * survey.stored->features[worst].mean, features[worst].max),
           fmt::format("{}[:, {}]", trial.outline.x, worst),
           {{normalized_input(trial, "mixed")}}}};
}

}  // namespace tapdbg
