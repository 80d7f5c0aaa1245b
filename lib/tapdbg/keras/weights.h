#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tapdbg/formats/safetensors.h"
#include "tapdbg/keras/network.h"
#include "tapdbg/keras/optimizers.h"

namespace tapdbg {

struct ImportedWeight {
  std::string name;  // "stem.kernel".
  Tensor value;
  bool trained = false;
};

// The weights of all layers, in Keras's order. Only they show which layers two inner models share, so this sets
// same_as.
std::vector<ImportedWeight> read_layer_weights(SavedModel& saved, KerasLayer& model, Remarks& remarks);

// The optimizer's state as Keras lists it, with no names.
struct OptimizerState {
  int64_t iterations = 0;
  std::vector<Tensor> tensors;
};
OptimizerState read_optimizer_state(SavedModel& saved);

// The slots with their names, or nothing if the state is not that of these weights.
std::optional<NamedTensors> name_slots(OptimizerState state, const OptimizerTranslation& optimizer,
                                       const std::vector<ImportedWeight>& weights);

}  // namespace tapdbg
