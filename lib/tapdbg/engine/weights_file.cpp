#include "tapdbg/engine/weights_file.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/engine/inputs.h"
#include "tapdbg/formats/csv_cell.h"

namespace tapdbg {
namespace {

constexpr const char* kColumnsKey = "tapdbg.columns";
constexpr const char* kCategoriesKey = "tapdbg.categories";
constexpr const char* kNormalizationKey = "tapdbg.normalization";
constexpr const char* kOptOut = R"("partial": true in `weights` takes the tensors alone)";

using Texts = std::vector<std::string>;

std::string normalization_of(const RunSpec& spec, const Field& field) {
  const Normalization kind = spec.data->normalize.of(field.id.key).value_or(Normalization::none);
  return kNormalizations.at(static_cast<size_t>(kind));
}

Tensor& fitted_tensor(const Variables& variables, const Field& field, const std::string& part) {
  return *std::ranges::find(variables.all(), normalization_variable(field.id, part), &Variables::Variable::name)
              ->tensor;
}

Texts column_names_of(const Field& field) {
  Texts names(field.table_columns.size());
  std::ranges::transform(field.table_columns, names.begin(), &TableColumn::name);
  return names;
}

// One member of one entry of the metadata, if it is there.
std::optional<Setting> saved_entry(const TrainedEncoding& file, const char* key, const std::string& member) {
  const auto entry = file.metadata.find(key);
  if (entry == file.metadata.end()) return std::nullopt;
  for (auto& [name, value] : Setting::parse(entry->second, file.path + ": " + key).members())
    if (name == member) return std::move(value);
  return std::nullopt;
}

Texts texts_in(const std::optional<Setting>& list) {
  Texts texts;
  for (const Setting& item : list ? list->items() : std::vector<Setting>()) texts.push_back(item.text());
  return texts;
}

std::optional<std::string> first_not_among(const Texts& texts, const Texts& others) {
  const std::set<std::string> known(others.begin(), others.end());
  const auto found = std::ranges::find_if(texts, [&](const std::string& text) { return !known.contains(text); });
  return found == texts.end() ? std::nullopt : std::optional(*found);
}

// The setting that puts a field's columns in the file's order, if they are the same ones in another.
std::optional<std::string> matching_order(const TrainedEncoding& file, const Field& field, Texts& warnings) {
  const Texts names = column_names_of(field);
  const Texts saved = texts_in(saved_entry(file, kColumnsKey, field.id.name()));
  if (names == saved || names.size() != saved.size()) return std::nullopt;
  if (!std::ranges::is_permutation(names, saved)) {
    warnings.push_back(fmt::format("{}: was trained without a column {}; {} was made of {:.200}", file.path,
                                   quote_cell(first_not_among(names, saved).value_or(names[0])), field.id.name(),
                                   join(saved)));
    return std::nullopt;
  }
  Json order = Json::array();  // Positions serve with a header and without.
  for (const std::string& name : saved)
    order.push_back(std::ranges::find(field.table_columns, name, &TableColumn::name)->position);
  return fmt::format("data.{}{}={}", field.id.kind == FieldKind::input ? "features" : "target",
                     field.id.key.empty() ? "" : "." + field.id.key, json_of(order));
}

// The categories that a column must have to suit the file. Other classes may be meant, to train the model further.
Texts matching_categories(const TrainedEncoding& file, const TableColumn& column, FieldKind kind, Unknown unknown,
                          Texts& warnings) {
  Texts saved = texts_in(saved_entry(file, kCategoriesKey, column.name));
  const std::optional<std::string> fresh = first_not_among(column.categories, saved);
  if (saved.empty()) return column.categories;
  if (!fresh || (kind == FieldKind::input && unknown == Unknown::zeros)) return saved;
  if (kind == FieldKind::input)
    throw InputError(R"({}: was trained without the category {} of column {}; set data.unknown to "zeros", or {})",
                     file.path, quote_cell(*fresh), quote_cell(column.name), kOptOut);
  warnings.push_back(fmt::format("{}: was trained without the class {} of column {}, so its outputs mean other classes",
                                 file.path, quote_cell(*fresh), quote_cell(column.name)));
  return column.categories;
}

}  // namespace

std::string encode_weights(const RunSpec& spec, const Data* data, const Variables& variables) {
  std::vector<std::pair<std::string, TensorView>> tensors;
  for (const Variables::Variable& variable : variables.all())
    if (variable.role != Variables::Role::state) tensors.emplace_back(variable.name, variable.tensor->view());
  if (data == nullptr) return encode_safetensors(tensors);

  Json columns = Json::object();
  Json categories = Json::object();
  Json normalization = Json::object();
  int64_t room = kMaxSafetensorsHeader / 64;  // In numbers. Those of large images are stored as tensors.
  for (const Field& field : data->fields()) {
    if (!field.table_columns.empty() && field.id.kind != FieldKind::weight)
      columns[field.id.name()] = column_names_of(field);
    for (const auto& [name, position, texts] : field.table_columns)
      if (!texts.empty()) categories[name] = texts;
    if (field.id.kind != FieldKind::input) continue;
    Json& entry = normalization[field.id.name()] = {{"type", normalization_of(spec, field)}};
    if (entry["type"] == "none") continue;
    for (const char* part : {"centre", "width"}) {
      const TensorView fitted = fitted_tensor(variables, field, part).view();
      const auto is_finite = [](float value) { return std::isfinite(value); };
      if ((room -= fitted.size) >= 0 && std::ranges::all_of(fitted.floats(), is_finite)) {
        entry[part] = std::vector(fitted.floats().begin(), fitted.floats().end());
      } else {
        tensors.emplace_back(normalization_variable(field.id, part), fitted);
      }
    }
  }
  Metadata metadata{{kNormalizationKey, json_of(normalization)}};
  for (const auto& [key, entry] : {std::pair(kColumnsKey, &columns), std::pair(kCategoriesKey, &categories)}) {
    std::string text = json_of(*entry);
    if (text.size() > kMaxSafetensorsHeader / 8) {
      log_warning(fmt::format("the weights are saved without {}, which would be {}", key, format_bytes(text.size())));
    } else if (!entry->empty()) {
      metadata[key] = std::move(text);
    }
  }
  return encode_safetensors(tensors, metadata);
}

std::optional<Config> TrainedEncoding::matching_config(const RunSpec& spec, const Data& data, bool warn) const {
  Texts settings;
  Texts warnings;
  Json categories = Json::object();
  bool recodes = false;
  for (const Field& field : data.fields()) {
    if (std::optional<std::string> order = matching_order(*this, field, warnings))
      settings.push_back(std::move(*order));
    for (const TableColumn& column : field.table_columns) {
      const Texts texts = matching_categories(*this, column, field.id.kind, spec.data->unknown, warnings);
      recodes = recodes || texts != column.categories;
      if (!texts.empty()) categories[column.name] = texts;
    }
  }
  if (warn) std::ranges::for_each(warnings, log_warning);
  if (recodes) settings.push_back("data.categories=" + json_of(categories));
  if (settings.empty()) return std::nullopt;
  if (warn) log_note(fmt::format("{}: taking its order of columns and categories, since the data has another", path));
  Config config = spec.config;
  for (const std::string& setting : settings) config = config.with(setting);
  return config;
}

void TrainedEncoding::restore_normalization(const RunSpec& spec, const Data& data, const Variables& variables,
                                            bool warn) const {
  bool changed = false;
  for (const Field& field : data.fields()) {
    const std::optional<Setting> saved = saved_entry(*this, kNormalizationKey, field.id.name());
    if (!saved || field.id.kind != FieldKind::input) continue;
    Options options(*saved);
    const std::string type = options.text("type", "none");
    if (type != normalization_of(spec, field)) {
      if (warn)
        log_warning(fmt::format(R"({}: was trained with data.normalize "{}" for {}, and this config has "{}")", path,
                                type, field.id.name(), normalization_of(spec, field)));
      continue;
    }
    for (const auto& [part, list] : saved->members()) {
      if (type == "none" || (part != "centre" && part != "width")) continue;
      const std::vector<Setting> numbers = list.items();
      const std::span<float> fitted = fitted_tensor(variables, field, part).floats();
      if (numbers.size() != fitted.size())
        throw InputError("{}: normalizes {} values of {}, and the data has {}; {}", path, numbers.size(),
                         field.id.name(), fitted.size(), kOptOut);
      for (size_t i = 0; i < fitted.size(); ++i) {
        const auto number = static_cast<float>(numbers[i].number());
        changed = std::exchange(fitted[i], number) != number || changed;
      }
      flush_subnormals(fitted);
    }
  }
  if (changed && warn)
    log_note(fmt::format("{}: taking its normalization, which was fitted to other rows; {}", path, kOptOut));
}

}  // namespace tapdbg
