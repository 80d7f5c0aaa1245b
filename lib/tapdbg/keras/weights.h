#pragma once

#include <string>
#include <vector>

#include "tapdbg/keras/network.h"
#include "tapdbg/keras/optimizers.h"

namespace tapdbg {

struct ImportedWeight {
  std::string name;  // "stem.kernel".
  Tensor value;
  bool trained = false;
};

// The weights of all layers, in Keras's order.
std::vector<ImportedWeight> read_layer_weights(SavedModel& saved, const KerasLayer& model, Remarks& remarks);

// The optimizer's state as Keras lists it, with no names.
struct OptimizerState {
  int64_t iterations = 0;
  std::vector<Tensor> slots;
};
OptimizerState read_optimizer_state(SavedModel& saved);

// The name of each slot, or none at all if they are not the slots of these weights.
std::optional<std::vector<std::string>> name_slots(const OptimizerState& state, const OptimizerTranslation& optimizer,
                                                   const std::vector<ImportedWeight>& weights);

}  // namespace tapdbg
