#pragma once

#include "tapdbg/formats/safetensors.h"
#include "tapdbg/keras/object.h"
#include "tapdbg/keras/saved_model.h"

namespace tapdbg {

struct ModelTranslation {
  Json config = Json::object();  // `model`, and `loss`, `optimizer` and `metrics` if it was compiled.
  NamedTensors tensors;          // Weights and the optimizer's state.
  Remarks remarks;
};

// Throws an InputError that lists everything which tapdbg cannot compute as Keras does.
ModelTranslation translate_model(SavedModel& saved);

}  // namespace tapdbg
