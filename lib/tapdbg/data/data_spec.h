#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/base/numerics.h"
#include "tapdbg/config/options.h"

namespace tapdbg {

enum class LabelForm { ids, one_hot, values };
enum class Normalization { none, standard, minmax };
enum class Missing { error, drop, mean, keep };

// Paths and globs. Either `tables` or `x` has some.
struct FileSpec {
  std::string key;
  std::vector<std::string> tables;
  std::vector<std::string> x;
  std::vector<std::string> y;
};

// A column by its name, or else by its position.
struct ColumnSpec {
  std::string key;
  std::optional<std::string> name;
  int64_t position = 0;  // Negative from the end.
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

  std::vector<ColumnSpec> target;
  std::vector<ColumnSpec> features;  // Empty for all the others.
  std::vector<ColumnSpec> categorical;
  std::optional<bool> header;
  std::optional<char> separator;
  std::optional<char> decimal;
  std::string encoding;

  Numerics numerics;
  bool loss_takes_amounts = false;  // As mean_squared_error does. Then a text target is seldom meant as classes.
  Missing missing = Missing::error;
  uint64_t memory = uint64_t{1} << 30;

  // These act inside the step's graph, so the datasets ignore them.
  std::optional<LabelForm> labels;
  Normalization normalize = Normalization::none;
  std::vector<Setting> preprocess;
  bool shuffle = true;
};

DataSpec read_data_spec(Options& options);

}  // namespace tapdbg
