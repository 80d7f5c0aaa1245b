#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tapdbg/config/options.h"

namespace tapdbg {

// The value that a callback follows from epoch to epoch, and how long it waits for that to improve.
struct MonitorSpec {
  std::string key;  // Of the callback.
  std::string name;
  std::optional<bool> higher_is_better;  // By default the metric knows.
  double min_delta = 0;
  int64_t patience = 0;
};

struct EarlyStoppingSpec {
  MonitorSpec monitor;
  std::optional<double> baseline;
  bool restore_best_weights = false;
  int64_t start_from_epoch = 0;
};

struct PlateauSpec {
  MonitorSpec monitor;
  double factor = 0;
  int64_t cooldown = 0;
  double min_lr = 0;
};

struct CallbackSpecs {
  std::vector<EarlyStoppingSpec> early_stoppings;
  std::optional<PlateauSpec> plateau;
};

// Reads a config's key `callbacks`.
CallbackSpecs read_callbacks(Options& config);

}  // namespace tapdbg
