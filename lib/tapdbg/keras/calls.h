#pragma once

#include <set>
#include <string>
#include <vector>

#include "tapdbg/keras/arguments.h"
#include "tapdbg/keras/layers.h"

namespace tapdbg {

// One call of a layer, in a config's terms.
struct BoundCall {
  std::vector<ConfigTensor> inputs;
  Json options = Json::object();  // The other arguments: "mask", "initial_state"...
};

// Refuses, through `object`, an argument that the config's layer lacks.
BoundCall bind_call(const LayerTranslation& layer, CallArgument call, const KerasObject& object);

// Keras 3 has two habits with masks that a config's layers do not share. This spells them out in the calls.
class MaskHabits {
 public:
  // To be given every call, in order.
  void adjust(const Json& entry, BoundCall& call);

 private:
  bool has_masks_ = false;
  std::set<std::string> stripped_;
};

// What the call returns, in Keras's order, if the config's layer is named `name`.
std::vector<ConfigTensor> call_results(const Json& entry, const BoundCall& call, const std::string& name);

}  // namespace tapdbg
