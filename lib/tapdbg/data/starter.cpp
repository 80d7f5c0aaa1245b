#include "tapdbg/data/starter.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "tapdbg/base/error.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/data/missing_codes.h"
#include "tapdbg/data/paths.h"
#include "tapdbg/data/profile.h"
#include "tapdbg/formats/unicode.h"

namespace tapdbg {
namespace {

constexpr int64_t kManyCategories = 31;

struct StarterColumn {
  std::string name;
  std::string json;  // How the config refers to it.
  ColumnProfile profile;
};

TableFiles open_for_target(const std::string& data_path, const std::string& target) {
  const std::optional<int64_t> position = parse_integer(target);
  const ColumnSpec column = position ? ColumnSpec{"--target", std::nullopt, *position} : ColumnSpec{"--target", target};
  return {expand_globs({&data_path, 1}, "the data"), {.columns = {{{FieldKind::target}, {column}}}}, nullptr};
}

std::vector<StarterColumn> starter_columns(const TableSchema& schema, const TableProfile& table) {
  std::map<std::string, int> uses;
  for (const std::string& name : schema.layout.names) ++uses[name];
  std::vector<StarterColumn> columns;
  columns.reserve(schema.columns.size());
  for (const TableSchema::Column& column : schema.columns) {
    const std::string name = schema.layout.name_of(column.position);
    const bool by_name =
        !schema.layout.names.empty() && uses[name] == 1 && schema.layout.names[column.position] == name;
    columns.push_back(
        {name, by_name ? Json(name).dump() : std::to_string(column.position), table.columns[columns.size()]});
  }
  return columns;
}

// A word or two among many different numbers is a slip, not a category.
void refuse_stray_text(const ColumnProfile& column) {
  if (column.texts > 0 && column.texts <= 1 + column.numbers / 20 && column.different > 20)
    throw InputError("{}, expected a number as in the rest of the column; correct it, or leave the cell empty",
                     column.first_text);
}

bool values_repeat(const ColumnProfile& column) {
  return column.different < ColumnProfile::kMostCounted &&
         (2 * column.different <= column.present() || (column.different <= 10 && column.different < column.present()));
}

bool is_named_like_id(const std::string& name) {
  const std::string lower = lower_case(name);
  return lower == "id" || lower == "index" || name.ends_with("Id") || name.ends_with("ID") || lower.ends_with("_id") ||
         lower.ends_with(" id") || lower.ends_with(".id");
}

// Empty for a column that is worth having.
std::string reason_to_leave_out(const StarterColumn& column, int64_t rows, bool only_feature) {
  const ColumnProfile& profile = column.profile;
  if (profile.present() == 0) return "it is empty";
  if (profile.present() * 10 < rows) return "it is nearly empty";
  if (profile.different > kManyCategories && 10 * profile.dates > 9 * profile.present())
    return "it holds dates or times; to use them, give the table columns of numbers, such as the month or the hour";
  if (profile.texts > 0 && !values_repeat(profile)) return "it has too many different texts, as names and ids do";
  if (profile.texts > 0 && profile.different > 3 * kManyCategories && profile.present() < 10 * profile.different)
    return fmt::format("it would make {} inputs, with too few rows for each", profile.different);
  if (profile.texts > 0) return "";
  if (profile.has_infinity) return "it has an infinite value";
  const bool id = (profile.counts_rows && rows >= 10) ||
                  (profile.whole && is_named_like_id(column.name) && !values_repeat(profile));
  return id && !only_feature ? "it looks like an id" : "";
}

void note_left_out(const StarterColumn& column, std::string_view reason) {
  log_note(fmt::format("left the column {} out of data.features: {}", quote_cell(column.name), reason));
}

// When rows with gaps are to be dropped, columns with many gaps would take most rows with them.
void keep_half_of_the_rows(std::vector<StarterColumn>& features, int64_t rows) {
  const auto share = [&](const StarterColumn& column) {
    return static_cast<double>(column.profile.present()) / static_cast<double>(rows);
  };
  while (features.size() > 1) {
    double kept = 1;
    for (const StarterColumn& column : features) kept *= share(column);
    if (kept >= 0.5) return;
    const auto gappiest = std::ranges::min_element(features, {}, share);
    note_left_out(*gappiest, "too many rows would be dropped for its gaps");
    features.erase(gappiest);
  }
}

bool holds_classes(const StarterColumn& target) {
  const ColumnProfile& profile = target.profile;
  if (profile.different < 2 || profile.has_infinity ||
      (profile.texts > 0 && !values_repeat(profile) && profile.different > 10))
    throw InputError("--target: the column {} has {}; choose a column of classes or of amounts",
                     quote_cell(target.name),
                     profile.different < 2 ? "fewer than two different values"
                                           : (profile.texts > 0 ? "too many different texts" : "an infinite value"));
  if (profile.texts > 0) return true;
  const std::string name = fold_name(target.name);
  const bool named_so = name.ends_with("label") || name.ends_with("class") || name.ends_with("category");
  return profile.whole && (profile.different == 2 || (named_so && values_repeat(profile)) ||
                           (profile.different <= 20 && 3 * profile.different <= profile.present()));
}

std::string json_list(const std::vector<StarterColumn>& columns) {
  std::string list;
  size_t line_start = 0;
  for (const StarterColumn& column : columns) {
    const bool wrap = list.size() - line_start + column.json.size() > 90;
    if (!list.empty()) list += wrap ? ",\n      " : ", ";
    if (wrap) line_start = list.size();
    list += column.json;
  }
  return "[" + list + "]";
}

// The layers after the hidden ones, the loss and the metric.
std::string classifier_keys(const ColumnProfile& target) {
  return fmt::format(R"(    {{"type": "dense", "units": {}, "activation": "softmax"}}
  ],
  "loss": "sparse_categorical_crossentropy",
  "metrics": ["accuracy"],)",
                     target.different);
}

// A network starts with outputs near 0 and of size 1. For any other target, a last layer moves them to its scale, and
// the loss is measured in its standard deviations, so that y_pred and the metric stay in the user's units.
std::string regressor_keys(const ColumnProfile& target) {
  const double scale = target.deviation > 0 ? target.deviation : 1;
  const bool plain = scale > 0.3 && scale < 3 && std::abs(target.mean) < 1;
  const std::string ending = plain ? R"(
  ],
  "loss": "mean_squared_error",)"
                                   : fmt::format(R"json(,
    {{"type": "lambda", "expr": "input * {0:.3g} {1} {2:.8g}"}}
  ],
  "loss": "square((y_pred - y_true) / {0:.3g})",)json",
                                                 scale, target.mean < 0 ? '-' : '+', std::abs(target.mean));
  return R"(    {"type": "dense", "units": 1})" + ending + "\n" + R"(  "metrics": ["mean_absolute_error"],)";
}

std::string layout_config(const std::vector<std::string>& data_keys, const std::string& task_keys, int64_t units,
                          int64_t rows) {
  constexpr int64_t kStepsWanted = 1200;
  const int64_t batch_size = rows > 20'000 ? 128 : 32;
  const int64_t epochs = std::clamp<int64_t>(kStepsWanted / (1 + rows / batch_size), 5, 150);
  // So many epochs would learn a noisy table by heart. Few validation rows could not tell when that starts.
  const bool stops_early = epochs > 20 && rows >= 200;
  return fmt::format(R"({{
  "data": {{
    {0}
  }},
  "model": [
    {{"type": "dense", "units": {1}, "activation": "relu"}},
    {{"type": "dense", "units": {1}, "activation": "relu"}},
{2}
  "optimizer": {{"type": "adam", "learning_rate": 0.002}},
  "epochs": {3},{5}
  "batch_size": {4}
}}
)",
                     join(data_keys, ",\n    "), units, task_keys, epochs, batch_size,
                     stops_early ? R"(
  "callbacks": [{"type": "early_stopping", "patience": 10, "restore_best_weights": true}],)"
                                 : "");
}

std::vector<StarterColumn> pick_features(const std::vector<StarterColumn>& columns, int64_t rows) {
  std::vector<StarterColumn> features;
  for (const StarterColumn& column : columns) {
    refuse_stray_text(column.profile);
    const std::string reason = reason_to_leave_out(column, rows, columns.size() == 1);
    if (!reason.empty()) {
      note_left_out(column, reason);
      continue;
    }
    features.push_back(column);
    if (column.profile.texts > 0 && column.profile.different > kManyCategories)
      log_note(fmt::format("the column {} makes {} inputs, one for each of its texts (data.categorical)",
                           quote_cell(column.name), column.profile.different));
  }
  return features;
}

// Gives the schema the codes that its columns have for missing values, and returns them as JSON. Empty without any.
std::string settle_missing_codes(TableSchema& schema, const TableProfile& table) {
  std::vector<ColumnSample> samples;
  for (const StarterColumn& column : starter_columns(schema, table))
    samples.push_back({column.json.starts_with('"') ? column.name : column.json,
                       column.profile.texts > 0 ? std::vector<float>() : column.profile.sample});
  const std::vector<FoundCode> found = find_missing_codes(samples);
  std::map<float, std::vector<std::string>> names;
  for (const FoundCode& each : found) {
    schema.columns[each.column].missing_codes.push_back(each.code);
    names[each.code].push_back(quote_cell(samples[each.column].name));
  }
  for (const auto& [code, columns] : names)
    log_note(fmt::format("took {} for a missing value in {} (data.missing_codes)", code,
                         columns.size() > 3 ? counted(std::ssize(columns), "column") : join(columns)));
  return found.empty() ? "" : missing_codes_json(found, samples);
}

// Flags and categories are on the right scale as they are.
bool is_on_or_off(const StarterColumn& column) {
  const ColumnProfile& profile = column.profile;
  return profile.texts > 0 || (profile.whole && profile.least == 0 && profile.greatest == 1);
}

}  // namespace

std::string starter_config(const std::string& data_path, const std::string& target_name) {
  const std::string path_json = Json(data_path).dump(-1, ' ', false, Json::error_handler_t::ignore);
  if (Json::parse(path_json) != data_path)
    throw InputError("{}: a config cannot name it, as the name is not UTF-8; rename it", data_path);
  const TableFiles files = open_for_target(data_path, target_name);
  TableProfile table = profile_table(files);
  if (table.rows == 0) throw InputError("{}: has no rows of data; expected one for each sample", data_path);
  const std::string missing_codes = settle_missing_codes(*files.schema(), table);
  if (!missing_codes.empty()) table = profile_table(files);
  std::vector<StarterColumn> columns = starter_columns(*files.schema(), table);
  const StarterColumn target = columns.back();
  const ColumnProfile& labels = target.profile;
  columns.pop_back();
  refuse_stray_text(labels);
  const bool classes = holds_classes(target);

  std::vector<StarterColumn> features = pick_features(columns, table.rows);
  if (features.empty()) throw InputError("{}: has no column of numbers or categories to learn from", data_path);
  const auto has_gaps = [&](const StarterColumn& column) { return column.profile.present() < table.rows; };
  if (has_gaps(target)) keep_half_of_the_rows(features, table.rows);

  std::vector<StarterColumn> categorical;
  std::ranges::copy_if(features, std::back_inserter(categorical),
                       [](const auto& column) { return column.profile.texts > 0; });
  const bool ready_ids =
      labels.texts == 0 && labels.least == 0 && labels.greatest == static_cast<double>(labels.different - 1);
  if (classes && !ready_ids && !files.schema()->columns.back().vocabulary) categorical.push_back(target);

  std::vector<std::string> keys{R"("train": )" + path_json, R"("target": )" + target.json};
  if (features.size() < columns.size()) keys.push_back(R"("features": )" + json_list(features));
  if (!categorical.empty()) keys.push_back(R"("categorical": )" + json_list(categorical));
  if (table.decimal != 0) keys.push_back(fmt::format(R"("decimal": "{}")", table.decimal));
  if (!missing_codes.empty()) keys.push_back(R"("missing_codes": )" + missing_codes);
  if (has_gaps(target) || std::ranges::any_of(features, has_gaps)) {
    keys.push_back(fmt::format(R"("missing": "{}")", has_gaps(target) ? "drop" : "mean"));
    log_note(has_gaps(target) ? "some targets are missing, so rows with gaps will be dropped (data.missing)"
                              : "gaps will be filled with the mean of their column (data.missing)");
  }
  if (labels.present() >= 10) keys.emplace_back(R"("validation": 0.2)");
  keys.push_back(
      fmt::format(R"("normalize": "{}")", std::ranges::any_of(features, is_on_or_off) ? "mixed" : "standard"));

  log_note(classes ? fmt::format("took {} for {} classes", quote_cell(target.name), labels.different)
                   : fmt::format("took {} for an amount to predict", quote_cell(target.name)));
  const bool large = features.size() > 16 || (classes && labels.different > 16);
  return layout_config(keys, classes ? classifier_keys(labels) : regressor_keys(labels), large ? 64 : 32, table.rows);
}

}  // namespace tapdbg
