#pragma once

#include <optional>
#include <vector>

#include "tapdbg/config/options.h"

namespace tapdbg {

enum class LabelForm { ids, one_hot, values };
enum class Normalization { none, standard, minmax };

// The `data` key of a config.
struct DataSpec {
  // These act inside the step's graph, so the datasets ignore them.
  std::optional<LabelForm> labels;
  Normalization normalize = Normalization::none;
  std::vector<Setting> preprocess;
  bool shuffle = true;
};

DataSpec read_data_spec(Options& options);

}  // namespace tapdbg
