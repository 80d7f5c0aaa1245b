#include "tapdbg/stream/stream_reader.h"

#include <algorithm>
#include <cmath>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/stream/json_cursor.h"

namespace tapdbg {

// The fields of an object, each still as text, so that their order does not matter.
class JsonFields {
 public:
  explicit JsonFields(JsonCursor& cursor) {
    fields_.reserve(12);
    cursor.each_field(
        [&](std::string_view key) { fields_.emplace_back(key.substr(1, key.size() - 2), cursor.skip()); });
  }

  bool has(std::string_view key) const { return !find(key).empty(); }

  // `read` is given a cursor on the value.
  template <typename Read>
  auto get(std::string_view key, const Read& read) const {
    const std::string_view text = find(key);
    if (text.empty()) throw InputError("the field '{}' is missing", key);
    try {
      JsonCursor cursor(text);
      auto value = read(cursor);
      cursor.expect_end();
      return value;
    } catch (const InputError& error) {
      throw InputError("{}: {}", key, error.what());
    }
  }

  template <typename Read>
  auto get_if_present(std::string_view key, const Read& read) const {
    return has(key) ? std::optional(get(key, read)) : std::nullopt;
  }

 private:
  std::string_view find(std::string_view key) const {
    for (const auto& [name, text] : fields_)
      if (name == key && text != "null") return text;
    return {};
  }

  std::vector<std::pair<std::string_view, std::string_view>> fields_;
};

namespace {

template <typename Enum, int kCount>
Enum read_choice(JsonCursor& cursor) {
  const std::string word = cursor.text();
  for (int i = 0; i < kCount; ++i)
    if (to_string(static_cast<Enum>(i)) == word) return static_cast<Enum>(i);
  std::vector<std::string> choices(kCount);
  for (int i = 0; i < kCount; ++i) choices[i] = to_string(static_cast<Enum>(i));
  throw InputError("found '{}'; {}", word, suggest(word, choices));
}

std::string read_text(JsonCursor& cursor) { return cursor.text(); }
float read_float(JsonCursor& cursor) { return cursor.real32(); }

int64_t read_count(JsonCursor& cursor) {
  const int64_t count = cursor.integer();
  if (count < 0 || count > int64_t{1} << 53) throw InputError("found {}; expected a count from 0", count);
  return count;
}

std::vector<int64_t> read_counts(JsonCursor& cursor) {
  std::vector<int64_t> counts;
  cursor.each_item([&] { counts.push_back(read_count(cursor)); });
  return counts;
}

Moment read_moment(const JsonFields& fields) {
  return {fields.get_if_present("phase", read_choice<Phase, 3>).value_or(Phase::train),
          fields.get_if_present("epoch", read_count).value_or(0), fields.get("step", read_count),
          fields.get_if_present("batch", read_count).value_or(0)};
}

// Written as a float32 unless it was too large for one.
double read_statistic(JsonCursor& cursor) {
  JsonCursor again = cursor;
  const float narrow = cursor.real32();
  return std::isinf(narrow) ? again.real64() : narrow;
}

void read_range(const JsonFields& fields, DType dtype, Stats& stats) {
  const auto read = [dtype](JsonCursor& cursor) {
    return dtype == DType::int64 ? cursor.real64() : read_statistic(cursor);
  };
  stats.min = fields.get_if_present("min", read).value_or(0);
  stats.max = fields.get_if_present("max", read).value_or(0);
}

Stats read_stats(JsonCursor& cursor, const TensorView& tensor) {
  const JsonFields fields(cursor);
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
Shape read_nesting(JsonCursor& cursor) {
  Shape shape;
  for (JsonCursor list(cursor.skip()); list.at('[') && shape.size() <= kMaxRank; list.expect('[')) {
    JsonCursor items = list;
    shape.push_back(0);
    items.each_item([&] {
      items.skip();
      ++shape.back();
    });
  }
  return shape;
}

template <typename ReadElement>
void read_nested(JsonCursor& cursor, std::span<const int64_t> shape, const ReadElement& read_element) {
  if (shape.empty()) return read_element();
  int64_t count = 0;
  cursor.each_item([&] {
    shape.size() == 1 ? read_element() : read_nested(cursor, shape.subspan(1), read_element);
    ++count;
  });
  if (count != shape[0]) throw InputError("found a list of {}; expected {}, as the shape says", count, shape[0]);
}

FailedCheck read_check(const JsonFields& fields, FailedCheck::Kind kind) {
  FailedCheck check{kind, read_moment(fields), fields.get_if_present("expr", read_text).value_or(""),
                    fields.get_if_present("index", read_counts).value_or(Index())};
  fields.get_if_present("values", [&](JsonCursor& cursor) {
    cursor.each_field([&](std::string_view key) {
      const double value = JsonCursor(cursor).real64();
      const double narrow = read_statistic(cursor);
      check.values.emplace_back(JsonCursor(key).text(), value == std::floor(value) && value < 0x1p53 ? value : narrow);
    });
    return true;
  });
  return check;
}

NonFinite read_blame(const JsonFields& fields) {
  const auto read_inputs = [](JsonCursor& cursor) {
    std::vector<float> inputs;
    cursor.each_item([&] { inputs.push_back(cursor.real32()); });
    return inputs;
  };
  const auto read_column = [](JsonCursor& cursor) {
    return cursor.at('"') ? cursor.text() : std::to_string(cursor.integer());
  };
  const auto read_source = [&](JsonCursor& cursor) {
    const JsonFields source(cursor);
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
          fields.get_if_present("source", read_source)};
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
  return nullptr;
}

bool StreamReader::read_record(std::string_view line) {
  JsonCursor cursor(line);
  if (!cursor.at('{')) cursor.fail("a record: one JSON object on each line");
  const JsonFields fields(cursor);
  cursor.expect_end();
  const std::string type = fields.get_if_present("type", read_text).value_or("");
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
    histogram_ = fields.get("hist", [&](JsonCursor& cursor) {
      const JsonFields hist(cursor);
      read_range(hist, dtype, event_.stats);
      return hist.get("counts", read_counts);
    });
    for (const int64_t count : histogram_)
      event_.stats.finite = std::min(event_.stats.finite + count, event_.tensor.size);
  }
  if (show.stats)
    event_.stats = fields.get("stats", [&](JsonCursor& cursor) { return read_stats(cursor, event_.tensor); });
  if (show.values) event_.tensor.data = fields.get("value", [&](JsonCursor& cursor) { return read_values(cursor); });
}

const void* StreamReader::read_values(JsonCursor& cursor) {
  floats_.clear();
  integers_.clear();
  switch (event_.tensor.dtype) {
    case DType::int64:
      read_nested(cursor, shape_, [&] { integers_.push_back(cursor.integer()); });
      return integers_.data();
    case DType::boolean:
      read_nested(cursor, shape_, [&] { floats_.push_back(cursor.boolean() ? 1 : 0); });
      break;
    case DType::float32:
      read_nested(cursor, shape_, [&] { floats_.push_back(cursor.real32()); });
      break;
  }
  return floats_.data();
}

}  // namespace tapdbg
