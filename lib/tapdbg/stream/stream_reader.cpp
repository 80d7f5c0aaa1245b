#include "tapdbg/stream/stream_reader.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tapdbg/base/error.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/stream/json_value.h"

namespace tapdbg {

// The fields of an object, in any order. One that is null counts as absent.
class JsonFields {
 public:
  explicit JsonFields(JsonValue object) : fields_(object.fields()) {}

  bool has(std::string_view key) const { return find(key) != nullptr; }

  template <typename Read>
  auto get(std::string_view key, const Read& read) const {
    const JsonValue* value = find(key);
    if (value == nullptr) throw InputError("the field '{}' is missing", key);
    try {
      return read(*value);
    } catch (const InputError& error) {
      throw InputError("{}: {}", key, error.what());
    }
  }

  template <typename Read>
  auto get_if_present(std::string_view key, const Read& read) const {
    return has(key) ? std::optional(get(key, read)) : std::nullopt;
  }

 private:
  const JsonValue* find(std::string_view key) const {
    for (const auto& [name, value] : fields_)
      if (name == key && !value.is_null()) return &value;
    return nullptr;
  }

  std::vector<std::pair<std::string, JsonValue>> fields_;
};

namespace {

template <typename Enum, int kCount>
Enum read_choice(JsonValue json) {
  const std::string word = json.text();
  for (int i = 0; i < kCount; ++i)
    if (to_string(static_cast<Enum>(i)) == word) return static_cast<Enum>(i);
  std::vector<std::string> choices(kCount);
  for (int i = 0; i < kCount; ++i) choices[i] = to_string(static_cast<Enum>(i));
  throw InputError("found '{}'; {}", word, suggest(word, choices));
}

std::string read_text(JsonValue json) { return json.text(); }
float read_float(JsonValue json) { return json.real32(); }

int64_t read_count(JsonValue json) {
  const int64_t count = json.integer();
  if (count < 0 || count > int64_t{1} << 53) throw InputError("found {}; expected a count from 0", count);
  return count;
}

std::vector<int64_t> read_counts(JsonValue json) {
  std::vector<int64_t> counts;
  for (const JsonValue item : json.items()) counts.push_back(read_count(item));
  return counts;
}

Moment read_moment(const JsonFields& fields) {
  return {fields.get_if_present("phase", read_choice<Phase, 3>).value_or(Phase::train),
          fields.get_if_present("epoch", read_count).value_or(0), fields.get("step", read_count),
          fields.get_if_present("batch", read_count).value_or(0)};
}

// Written as a float32 unless it was too large for one.
double read_statistic(JsonValue json) {
  const float narrow = json.real32();
  return std::isinf(narrow) ? json.real64() : narrow;
}

void read_range(const JsonFields& fields, DType dtype, Stats& stats) {
  const auto read = [dtype](JsonValue json) { return dtype == DType::int64 ? json.real64() : read_statistic(json); };
  stats.min = fields.get_if_present("min", read).value_or(0);
  stats.max = fields.get_if_present("max", read).value_or(0);
}

Stats read_stats(JsonValue json, const TensorView& tensor) {
  const JsonFields fields(json);
  Stats stats;
  read_range(fields, tensor.dtype, stats);
  stats.mean = fields.get_if_present("mean", read_statistic).value_or(0);
  stats.std = fields.get_if_present("std", read_statistic).value_or(0);
  stats.norm = fields.get_if_present("norm", read_statistic).value_or(0);
  stats.zeros = fields.get_if_present("zeros", read_count).value_or(0);
  stats.nan = fields.get_if_present("nan", read_count).value_or(0);
  stats.inf = fields.get_if_present("inf", read_count).value_or(0);
  stats.finite = std::max<int64_t>(0, tensor.size - stats.nan - stats.inf);
  return stats;
}

// For a record that has values and no `shape`.
Shape read_nesting(JsonValue json) {
  Shape shape;
  while (json.is_list() && shape.size() <= kMaxRank) {
    const std::vector<JsonValue> items = json.items();
    shape.push_back(std::ssize(items));
    if (items.empty()) break;
    json = items[0];
  }
  return shape;
}

FailedCheck read_check(const JsonFields& fields, FailedCheck::Kind kind) {
  FailedCheck check{kind, read_moment(fields), fields.get_if_present("expr", read_text).value_or(""),
                    fields.get_if_present("index", read_counts).value_or(Index())};
  fields.get_if_present("values", [&](JsonValue json) {
    for (const auto& [name, number] : json.fields()) {
      const double value = number.real64();
      check.values.emplace_back(name, value == std::floor(value) && value < 0x1p53 ? value : read_statistic(number));
    }
    return true;
  });
  return check;
}

NonFinite read_blame(const JsonFields& fields) {
  const auto read_inputs = [](JsonValue json) {
    std::vector<float> inputs;
    for (const JsonValue item : json.items()) inputs.push_back(item.real32());
    return inputs;
  };
  const auto read_column = [](JsonValue json) { return json.is_text() ? json.text() : std::to_string(json.integer()); };
  const auto read_source = [&](JsonValue json) {
    const JsonFields source(json);
    return Source{source.get("file", read_text), source.get_if_present("line", read_count),
                  source.get_if_present("column", read_column)};
  };
  return {read_moment(fields),
          fields.get("pass", read_choice<Pass, 4>),
          fields.get("name", read_text),
          fields.get_if_present("op", read_text).value_or(""),
          fields.get("value", read_float),
          fields.get_if_present("index", read_counts).value_or(Index()),
          fields.get_if_present("inputs", read_inputs).value_or(std::vector<float>()),
          fields.get_if_present("row", read_count),
          fields.get_if_present("source", read_source),
          "",
          nullptr,
          fields.get_if_present("time", read_count)};
}

}  // namespace

std::string StreamReader::place() const { return fmt::format("{}:{}", name(), lines_.number()); }

const TensorEvent* StreamReader::next() {
  while (auto line = lines_.next()) {
    line = without_byte_order_mark(*line);
    try {
      if (!trim(*line).empty() && read_record(*line)) return &event_;
    } catch (const InputError& error) {
      throw InputError("{}: {}{}", place(), error.what(), cut_short() ? " (the last line is unfinished)" : "");
    }
  }
  if (const int64_t count = std::exchange(untyped_lines_, 0))
    log_warning(
        fmt::format("{}: skipped {} with no \"type\", of which this is the first; a tensor's record needs "
                    "\"type\": \"tensor\"",
                    first_untyped_, counted(count, "line")));
  return nullptr;
}

bool StreamReader::read_record(std::string_view line) {
  const JsonValue json(line);
  if (!json.is_object()) json.reject("a record: one JSON object on each line");
  const JsonFields fields(json);
  const std::string type = fields.get_if_present("type", read_text).value_or("");
  if (type.empty() && untyped_lines_++ == 0) first_untyped_ = place();
  if (type == "tensor") read_tensor(fields);
  if (type == "break") stops_.emplace_back(read_check(fields, FailedCheck::Kind::breakpoint));
  if (type == "assert") stops_.emplace_back(read_check(fields, FailedCheck::Kind::assertion));
  if (type == "nonfinite") stops_.emplace_back(read_blame(fields));
  return type == "tensor";
}

void StreamReader::read_tensor(const JsonFields& fields) {
  const Show show{fields.has("stats"), fields.has("value"), fields.has("hist")};
  tensor_name_ = fields.get("name", read_text);
  shape_ = fields.has("shape") || !show.values ? fields.get("shape", read_counts) : fields.get("value", read_nesting);
  const DType dtype = fields.get_if_present("dtype", read_choice<DType, 3>).value_or(DType::float32);
  event_ = {read_moment(fields), tensor_name_, {dtype, shape_, nullptr, element_count(shape_)}, show};
  histogram_.clear();
  if (show.hist) {
    histogram_ = fields.get("hist", [&](JsonValue json) {
      const JsonFields hist(json);
      read_range(hist, dtype, event_.stats);
      return hist.get("counts", read_counts);
    });
    for (const int64_t count : histogram_)
      event_.stats.finite = std::min(event_.stats.finite + count, event_.tensor.size);
  }
  if (show.stats) event_.stats = fields.get("stats", [&](JsonValue json) { return read_stats(json, event_.tensor); });
  if (show.values) event_.tensor.data = fields.get("value", [&](JsonValue json) { return read_values(json); });
}

const void* StreamReader::read_values(JsonValue json) {
  floats_.clear();
  integers_.clear();
  switch (event_.tensor.dtype) {
    case DType::int64:
      json.each_element(shape_, [&](JsonValue element) { integers_.push_back(element.integer()); });
      return integers_.data();
    case DType::boolean:
      json.each_element(shape_, [&](JsonValue element) { floats_.push_back(element.boolean() ? 1 : 0); });
      break;
    case DType::float32:
      json.each_element(shape_, [&](JsonValue element) { floats_.push_back(element.real32()); });
      break;
  }
  return floats_.data();
}

// A record has a `type` at its top level, which a config never does.
bool holds_stream(const std::string& path) {
  if (path.ends_with(".jsonl") || path.ends_with(".gz")) return true;
  LineReader lines(path);
  std::optional<std::string_view> line = lines.next();
  while (line && trim(*line).empty()) line = lines.next();
  if (!line) return true;
  try {
    const auto fields = JsonValue(without_byte_order_mark(*line)).fields();
    return std::ranges::any_of(fields, [](const auto& field) { return field.first == "type"; });
  } catch (const InputError&) {  // A config's first line is seldom a whole object.
    return false;
  }
}

}  // namespace tapdbg
