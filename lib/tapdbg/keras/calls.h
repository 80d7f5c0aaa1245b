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

// A crossentropy works on the logits behind a sigmoid or softmax. Keras loses them to any operation, where a config's
// layer that turns out to change nothing keeps them. This finds the tensors for which that can happen.
class LogitsTracker {
 public:
  // To be given every entry of the config, in order, with the names that it reads.
  void follow(const Json& entry, const std::vector<std::string>& inputs);
  bool may_keep_lost_logits(const std::string& tensor) const { return lost_.contains(tensor); }

 private:
  std::set<std::string> kept_;
  std::set<std::string> lost_;
};

// What the call returns, in Keras's order, if the config's layer is named `name`.
std::vector<ConfigTensor> call_results(const Json& entry, const BoundCall& call, const std::string& name);

}  // namespace tapdbg
