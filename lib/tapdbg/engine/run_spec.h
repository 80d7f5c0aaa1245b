#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tapdbg/config/config.h"
#include "tapdbg/data/data_spec.h"
#include "tapdbg/engine/callback_spec.h"
#include "tapdbg/nn/step_spec.h"

namespace tapdbg {

// A config, read and checked as far as that can be done without its data.
struct RunSpec {
  explicit RunSpec(Config document);

  Config config;
  uint64_t seed = 0;
  int64_t epochs = 1;
  int64_t batch_size = 32;
  std::vector<WeightsFile> weights;
  std::optional<DataSpec> data;
  std::vector<Expression> preprocess;
  StepSpec step;
  CallbackSpecs callbacks;
  std::vector<Setting> watch;
};

// The JSON Schema of a config. `watch_schema` is that of one entry of its `watch` list.
std::string config_schema(std::string_view watch_schema);

}  // namespace tapdbg
