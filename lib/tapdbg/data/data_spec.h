#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/base/error.h"
#include "tapdbg/base/numerics.h"
#include "tapdbg/base/text.h"
#include "tapdbg/config/options.h"
#include "tapdbg/data/field.h"

namespace tapdbg {

enum class LabelForm { ids, one_hot, values };
enum class Normalization { none, standard, minmax, mixed };
inline const std::vector<std::string> kNormalizations{"none", "standard", "minmax", "mixed"};
enum class Missing { error, drop, mean, keep };
enum class Unknown { error, zeros };

// The paths and globs of one field's arrays.
struct ArraySpec {
  FieldId field;
  std::string key;
  std::vector<std::string> paths;
};

// One split. Either `files` (tables or archives) or `arrays` has some.
struct FileSpec {
  std::string key;
  std::vector<std::string> files;
  std::vector<ArraySpec> arrays;  // In the order of their kinds.
};

// A column by its name, or else by its position.
struct ColumnSpec {
  std::string key;
  std::optional<std::string> name;
  int64_t position = 0;  // Negative from the end.
};

// The columns of a table that make one field.
struct ColumnGroup {
  FieldId field;
  std::vector<ColumnSpec> columns;
};

// Numbers that stand for a missing value, such as -999.
struct MissingCodes {
  std::string key;
  std::optional<std::string> column;  // Its name or position. None for every column of numbers.
  std::vector<float> codes;
};

// A column's categories or classes, in the order that the model has them.
struct ListedCategories {
  std::string key;
  std::string column;  // Its name or position.
  std::vector<std::string> texts;
};

// A sample is `length` consecutive rows, and its target is that of the row `horizon` after the last of them.
struct Window {
  int64_t length = 1;
  int64_t stride = 1;  // Rows from one sample's start to the next one's.
  int64_t horizon = 1;
};

// The batches of a run that does not make its own, as those that a script was fed.
struct Batches {
  int64_t first_step = 1;
  int64_t first_epoch = 1;
  std::vector<std::vector<int64_t>> sizes;  // By epoch, and then by step.
};

// An option that is given once for all inputs or targets, or for each by its key.
template <typename T>
struct ByKey {
  std::optional<T> of(const std::string& field_key) const {
    return each.contains(field_key) ? each.at(field_key) : all;
  }
  void require_keys_among(const std::vector<std::string>& known) const {
    for (const auto& [given, value] : each)
      if (std::ranges::count(known, given) == 0)
        throw InputError("{}: the data has no '{}'; {}", key, given,
                         known.empty() ? "give one value, not an object" : suggest(given, known));
  }

  std::optional<T> all;
  std::map<std::string, T> each;
  std::string key;  // In the config.
};

// Validation rows that are taken from the training files.
struct HoldOut {
  double fraction = 0;
  bool last = false;  // Else drawn at random.
};

// The `data` key of a config.
struct DataSpec {
  FileSpec train;
  std::optional<FileSpec> validation;
  std::optional<HoldOut> hold_out;
  std::optional<Window> window;
  std::optional<Batches> batches;
  std::vector<ArraySpec> per_step;  // Each has an entry for each of those batches.

  std::vector<ColumnGroup> columns;  // In the order of their kinds. With no inputs, all the other columns are one.
  std::vector<ColumnSpec> categorical;
  std::vector<ListedCategories> categories;
  std::optional<bool> header;
  std::optional<char> separator;
  std::optional<char> decimal;
  std::string encoding;

  Numerics numerics;
  ByKey<bool> loss_takes_amounts;  // As mean_squared_error does. Then a text target is seldom meant as classes.
  Missing missing = Missing::error;
  std::vector<MissingCodes> missing_codes;
  Unknown unknown = Unknown::error;
  uint64_t memory = uint64_t{1} << 30;

  // These act inside the step's graph, so the datasets ignore them.
  ByKey<LabelForm> labels;
  ByKey<Normalization> normalize;
  std::vector<Setting> preprocess;
  bool shuffle = true;
};

DataSpec read_data_spec(Options& options);

}  // namespace tapdbg
