#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/formats/line_reader.h"
#include "tapdbg/watch/event.h"

namespace tapdbg {

class JsonFields;
class JsonValue;

// Whether a regular file holds records, as opposed to a config.
bool holds_stream(const std::string& path);

// Turns JSON lines back into the events that made them, one record in memory at a time. It passes over blank lines,
// and fields and types of record that it does not know, and warns of lines with no type. Anything else amiss is an
// InputError with `file:line`.
class StreamReader {
 public:
  // "-" is standard input. A file may be gzipped.
  explicit StreamReader(const std::string& path) : lines_(path) {}

  // The next tensor record, valid until the next call; null at the end. Its `show` says which parts the record had:
  // without `values` the tensor has a shape and a size but no data, and `hist` alone fills in only `min`, `max` and
  // `finite` of the stats.
  const TensorEvent* next();
  // The counts of that record's `hist`.
  std::span<const int64_t> histogram() const { return histogram_; }
  // The `break`, `assert` and `nonfinite` records passed so far.
  const std::vector<Stop>& stops() const { return stops_; }

  const std::string& name() const { return lines_.name(); }
  // "file:line" of the last record.
  std::string place() const;
  // Whether that was a last line with no line feed, as when the writer was killed or is still at work.
  bool cut_short() const { return lines_.unterminated(); }

 private:
  bool read_record(std::string_view line);
  void read_tensor(const JsonFields& fields);
  const void* read_values(JsonValue json);

  LineReader lines_;
  TensorEvent event_;
  std::string tensor_name_;
  Shape shape_;
  std::vector<float> floats_;
  std::vector<int64_t> integers_;
  std::vector<int64_t> histogram_;
  std::vector<Stop> stops_;
  int64_t untyped_lines_ = 0;
  std::string first_untyped_;
};

}  // namespace tapdbg
