#include "tapdbg/data/data_spec.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <functional>

#include "tapdbg/base/text.h"
#include "tapdbg/formats/csv_sample.h"
#include "tapdbg/formats/unicode.h"

namespace tapdbg {
namespace {

std::string one_or_more_of(std::string_view schema) {
  return fmt::format(R"({{"anyOf":[{0},{{"type":"array","items":{0},"minItems":1}}]}})", schema);
}

const std::string& paths_schema() {
  static const std::string schema = one_or_more_of(R"({"type":"string","minLength":1})");
  return schema;
}

std::string alone_or_by_key(std::string_view schema) {
  return fmt::format(R"({{"anyOf":[{0},{{"type":"object","additionalProperties":{0},"minProperties":1}}]}})", schema);
}

// Calls `read` with each key and its value; a value that is no object has the empty key.
void for_each_key(const Setting& setting, const std::function<void(const std::string&, const Setting&)>& read) {
  if (!setting.is_object()) return read("", setting);
  if (setting.members().empty()) setting.reject("an object with at least one name");
  for (const auto& [key, value] : setting.members()) {
    const auto fits_a_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    if (key.empty() || !std::ranges::all_of(key, fits_a_name))
      throw InputError("{}: found the key '{}', expected a name of letters, digits and underscores", setting.key(),
                       key);
    if (!value.is_null()) read(key, value);
  }
}

std::string files_schema() {
  return fmt::format(R"({0},{{"type":"object","properties":{{"x":{1},"y":{{"anyOf":[{1},{{"type":"null"}}]}},)"
                     R"("sample_weight":{{"anyOf":[{1},{{"type":"null"}}]}}}},)"
                     R"("required":["x"],"additionalProperties":false}})",
                     paths_schema(), alone_or_by_key(paths_schema()));
}

std::vector<std::string> read_paths(const Setting& setting) {
  constexpr std::string_view kExpected = "a file, a glob or a list of them";
  std::vector<std::string> paths;
  for (const Setting& item : setting.one_or_more()) {
    if (!item.is_text() || item.text().empty() || item.text().find('\0') != std::string::npos) item.reject(kExpected);
    paths.push_back(item.text());
  }
  if (paths.empty()) setting.reject(kExpected);
  return paths;
}

FileSpec read_files(const Setting& setting) {
  if (!setting.is_object()) return {.key = setting.key(), .files = read_paths(setting)};
  Options options(setting);
  FileSpec files{.key = setting.key()};
  const auto add = [&](FieldKind kind, const std::optional<Setting>& given) {
    if (!given) return;
    for_each_key(*given, [&](const std::string& key, const Setting& paths) {
      files.arrays.push_back({{kind, key}, paths.key(), read_paths(paths)});
    });
  };
  add(FieldKind::input, options.required("x", paths_schema(), R"("x.npy")"));
  add(FieldKind::target, options.optional("y", paths_schema()));
  add(FieldKind::weight, options.optional("sample_weight", paths_schema()));
  options.finish();
  if (files.arrays.empty() || files.arrays[0].field.kind != FieldKind::input) setting.reject("an x with an array");
  return files;
}

// A fraction of 0 holds nothing out, as in Keras.
void read_validation(Options& options, DataSpec& spec) {
  constexpr std::string_view kFraction = R"({"type":"number","minimum":0,"exclusiveMaximum":1})";
  const auto setting =
      options.optional("validation", fmt::format(R"({{"anyOf":[{0},{1},{{"type":"object","properties":{{"last":{1}}},)"
                                                 R"("required":["last"],"additionalProperties":false}}]}})",
                                                 files_schema(), kFraction));
  if (!setting) return;
  HoldOut hold_out;
  if (setting->is_number()) {
    hold_out = {setting->number(kZeroToBelowOne), false};
  } else if (setting->has("last")) {
    Options last(*setting);
    hold_out = {last.number("last", std::nullopt, kZeroToBelowOne), true};
    last.finish();
  } else if (setting->is_text() || setting->is_list() || setting->has("x") || setting->has("y")) {
    spec.validation = read_files(*setting);
  } else {
    setting->reject(R"(files as for train, a fraction such as 0.2, or {"last": 0.2})");
  }
  if (hold_out.fraction > 0) spec.hold_out = hold_out;
}

constexpr std::string_view kColumnSchema = R"({"type":["string","integer"]})";

std::vector<ColumnSpec> read_columns(const Setting& setting) {
  constexpr int64_t kFarthest = int64_t{1} << 31;
  std::vector<ColumnSpec> columns;
  for (const Setting& item : setting.one_or_more()) {
    if (!item.is_text() && !item.is_number()) item.reject("a column's name, or its position from 0");
    columns.push_back(item.is_text() ? ColumnSpec{item.key(), item.text()}
                                     : ColumnSpec{item.key(), std::nullopt, item.integer(-kFarthest, kFarthest)});
  }
  return columns;
}

void read_groups(Options& options, std::string_view name, FieldKind kind, DataSpec& spec) {
  const bool one_column = kind == FieldKind::weight;
  const auto setting =
      options.optional(name, alone_or_by_key(one_column ? std::string(kColumnSchema) : one_or_more_of(kColumnSchema)));
  if (!setting) return;
  for_each_key(*setting, [&](const std::string& key, const Setting& columns) {
    const size_t count = spec.columns.emplace_back(ColumnGroup{{kind, key}, read_columns(columns)}).columns.size();
    if (count == 0 || (one_column && count > 1)) columns.reject(one_column ? "one column" : "one column or more");
  });
}

void read_missing_codes(Options& options, DataSpec& spec) {
  const auto setting = options.optional("missing_codes", alone_or_by_key(one_or_more_of(R"({"type":"number"})")));
  if (!setting) return;
  if (spec.train.files.empty() || spec.train.files[0].ends_with(".npz"))
    throw InputError("{}: is for tables; replace an array's codes in data.preprocess", setting->key());
  const auto add = [&](std::optional<std::string> column, const Setting& codes) {
    MissingCodes& added = spec.missing_codes.emplace_back(MissingCodes{codes.key(), std::move(column)});
    for (const Setting& code : codes.one_or_more()) added.codes.push_back(static_cast<float>(code.number()));
  };
  if (!setting->is_object()) return add(std::nullopt, *setting);
  for (const auto& [column, codes] : setting->members())
    if (!codes.is_null()) add(column, codes);
}

void read_categories(Options& options, DataSpec& spec) {
  const auto setting = options.optional(
      "categories",
      R"({"type":"object","additionalProperties":{"type":"array","items":{"type":["string","number"]},"minItems":1}})");
  if (!setting) return;
  for (const auto& [name, list] : setting->members()) {
    std::vector<std::string>& texts = spec.categories.emplace_back(ListedCategories{list.key(), name}).texts;
    for (const Setting& item : list.items()) texts.push_back(item.is_number() ? json_of(item.json()) : item.text());
    if (texts.empty()) list.reject(R"(the column's values, as in ["red", "green"])");
  }
}

Window read_window_object(Options& options) {
  constexpr int64_t kLongest = 1 << 24;
  return {options.integer("length", std::nullopt, 1, kLongest), options.integer("stride", 1, 1, kLongest),
          options.integer("horizon", 1, 0, kLongest)};
}

std::optional<Window> read_window(Options& options) {
  const std::string schema =
      fmt::format(R"({{"anyOf":[{{"type":"integer","minimum":1}},{}]}})", Options::describe(read_window_object));
  const auto setting = options.optional("window", schema);
  if (!setting) return std::nullopt;
  Options object(setting->is_object()
                     ? *setting
                     : Setting::parse(fmt::format(R"({{"length":{}}})", setting->integer(1)), setting->key()));
  const Window window = read_window_object(object);
  object.finish();
  return window;
}

Batches read_batches_object(Options& options) {
  constexpr int64_t kLatest = int64_t{1} << 39;  // Draws keep 24 bits beside the step's number.
  Batches batches{options.integer("first_step", 1, 1, kLatest), options.integer("first_epoch", 1, 1, kLatest)};
  const auto sizes = options.optional(
      "sizes", R"({"type":"array","minItems":1,"items":{"type":"array","minItems":1,"items":{"type":"integer"}}})");
  for (const Setting& epoch : sizes ? sizes->items() : std::vector<Setting>()) {
    std::vector<int64_t>& steps = batches.sizes.emplace_back();
    for (const Setting& size : epoch.items()) steps.push_back(size.integer(1, kMaxElements));
    if (steps.empty()) epoch.reject("the size of each of the epoch's batches");
  }
  return batches;
}

void read_batches(Options& options, DataSpec& spec) {
  const std::string schema = Options::describe(read_batches_object);
  if (const auto setting = options.optional("batches", schema)) {
    Options object(*setting);
    spec.batches = read_batches_object(object);
    object.finish();
    if (spec.batches->sizes.empty()) setting->reject(R"(the batches' sizes by epoch, as in {"sizes": [[8, 8, 4]]})");
  }
  const auto per_step =
      options.optional("per_step", fmt::format(R"({{"type":"object","additionalProperties":{}}})", paths_schema()));
  if (!per_step || per_step->members().empty()) return;
  if (!spec.batches) throw InputError("{}: needs data.batches, which lists the steps", per_step->key());
  for_each_key(*per_step, [&](const std::string& key, const Setting& paths) {
    spec.per_step.push_back({{FieldKind::per_step, key}, paths.key(), read_paths(paths)});
  });
}

std::optional<char> read_separator(Options& options) {
  const auto setting = options.optional(
      "separator",
      R"({"anyOf":[{"type":"string","pattern":"^[\\t !$-,./:-@\\[-`{-~]$"},{"enum":["tab","\\t","space"]}]})");
  if (!setting) return std::nullopt;
  const std::string text = setting->is_text() ? setting->text() : "";
  if (text == "tab" || text == "\\t" || text == "\t") return '\t';
  if (text == "space" || text == " ") return ' ';
  if (text.size() != 1 || !can_separate(text[0]))
    setting->reject(R"(one punctuation mark such as "," or ";", or "tab" or "space")");
  return text[0];
}

uint64_t read_size(const Setting& setting) {
  constexpr std::string_view kExpected = R"(a size such as "64MiB" or "2GB", or a number of bytes)";
  if (setting.is_number()) return setting.integer(1);
  if (!setting.is_text()) setting.reject(kExpected);
  const std::string text = lower_case(setting.text());
  double amount = 0;
  const char* end = text.data() + text.size();
  std::string_view unit = trim({std::from_chars(text.data(), end, amount, std::chars_format::fixed).ptr, end});
  if (const size_t power = unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(unit[0]); power < 4) {
    unit.remove_prefix(1);
    for (size_t i = 0; i <= power; ++i) amount *= unit == "b" ? 1000 : 1024;
    if (unit == "ib") unit = "";
  }
  if ((!unit.empty() && unit != "b") || !std::isfinite(amount) || amount < 1) setting.reject(kExpected);
  return static_cast<uint64_t>(std::min(amount, 0x1p62));
}

// The choices are in the order of the enumeration.
template <typename Enum>
std::optional<Enum> read_choice(Options& options, std::string_view name, const std::vector<std::string>& choices) {
  const auto choice = options.optional_choice(name, choices);
  if (!choice) return std::nullopt;
  return static_cast<Enum>(std::ranges::find(choices, *choice) - choices.begin());
}

template <typename Enum>
ByKey<Enum> read_choices(Options& options, std::string_view name, const std::vector<std::string>& choices) {
  ByKey<Enum> read{.key = options.key_of(name)};
  const auto setting =
      options.optional(name, alone_or_by_key(fmt::format(R"({{"enum":["{}"]}})", join(choices, R"(",")"))));
  if (!setting) return read;
  for_each_key(*setting, [&](const std::string& key, const Setting& value) {
    const auto choice = static_cast<Enum>(std::ranges::find(choices, value.choice(choices)) - choices.begin());
    (key.empty() ? read.all.emplace() : read.each[key]) = choice;
  });
  return read;
}

}  // namespace

DataSpec read_data_spec(Options& options) {
  DataSpec spec;
  spec.train = read_files(options.required("train", R"({"anyOf":[)" + files_schema() + "]}", R"("data.csv")"));
  read_groups(options, "features", FieldKind::input, spec);
  read_groups(options, "target", FieldKind::target, spec);
  read_groups(options, "sample_weight", FieldKind::weight, spec);
  spec.window = read_window(options);
  spec.labels = read_choices<LabelForm>(options, "labels", {"ids", "one_hot", "values"});
  if (const auto header = options.optional("header", R"({"type":"boolean"})")) spec.header = header->flag();
  spec.separator = read_separator(options);
  if (const auto decimal = options.optional("decimal", R"({"enum":[".",","]})")) {
    if (!decimal->is_text() || (decimal->text() != "." && decimal->text() != ",")) decimal->reject(R"("." or ",")");
    spec.decimal = decimal->text()[0];
  }
  if (const auto encoding = options.optional("encoding", R"({"type":"string","minLength":1})")) {
    if (!encoding->is_text() || !is_known_encoding(encoding->text()))
      encoding->reject(R"(an encoding that `iconv -l` lists, such as "cp1251" or "shift_jis")");
    spec.encoding = encoding->text();
  }
  if (const auto columns = options.optional(
          "categorical", fmt::format(R"({{"anyOf":[{0},{{"type":"array","items":{0}}}]}})", kColumnSchema)))
    spec.categorical = read_columns(*columns);
  read_categories(options, spec);
  spec.unknown = read_choice<Unknown>(options, "unknown", {"error", "zeros"}).value_or(Unknown::error);
  spec.missing = read_choice<Missing>(options, "missing", {"error", "drop", "mean", "keep"}).value_or(Missing::error);
  read_missing_codes(options, spec);
  read_validation(options, spec);
  spec.normalize = read_choices<Normalization>(options, "normalize", kNormalizations);
  if (const auto lines =
          options.optional("preprocess", R"({"anyOf":[{"type":"string"},{"type":"array","items":{"type":"string"}}]})"))
    spec.preprocess = lines->one_or_more();
  for (const Setting& line : spec.preprocess)
    if (!line.is_text()) line.reject(R"(an assignment such as "x = x / 255")");
  read_batches(options, spec);
  spec.shuffle = options.flag("shuffle", !spec.batches);
  if (spec.batches && (spec.shuffle || spec.hold_out || spec.window))
    throw InputError("data.batches: fixes the rows of each step, so it cannot go with a shuffle, a split or a window");
  if (const auto memory =
          options.optional("memory", R"({"anyOf":[{"type":"integer","minimum":1},{"type":"string","pattern":)"
                                     R"("^[0-9.]+ *([KMGTkmgt]([Ii]?[Bb])?|[Bb])?$"}],"default":"1GiB"})"))
    spec.memory = read_size(*memory);
  return spec;
}

}  // namespace tapdbg
