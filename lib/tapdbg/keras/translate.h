#pragma once

#include <string>
#include <vector>

#include "tapdbg/formats/safetensors.h"
#include "tapdbg/keras/network.h"

namespace tapdbg {

struct ModelTranslation {
  Json config = Json::object();  // `model`, and `loss`, `optimizer` and `metrics` if it was compiled.
  NamedTensors tensors;          // Weights and the optimizer's state.
  std::vector<ModelEnd> inputs;
  std::vector<ModelEnd> outputs;
  Remarks remarks;
};

// Throws an InputError that lists everything which tapdbg cannot compute as Keras does. `losses` are the values of
// --loss.
ModelTranslation translate_model(SavedModel& saved, const std::vector<std::string>& losses);

}  // namespace tapdbg
