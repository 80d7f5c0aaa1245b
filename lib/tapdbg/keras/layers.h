#pragma once

#include <string>
#include <vector>

#include "tapdbg/keras/object.h"

namespace tapdbg {

struct LayerWeight {
  std::string name;      // After the layer's name in a config: "kernel", "forward.bias".
  std::string path;      // In a .keras file, after the layer's group: "vars/0", "forward_layer/cell/vars/2".
  std::string saved_as;  // A part of its name in a legacy file.
  bool learned = true;   // An optimizer moves it, when its layer is trainable.
};

// One of Keras's layers in tapdbg's terms, apart from where it is in the network. A lambda's expression has {} for each
// of its two inputs.
struct LayerTranslation {
  Json entry = Json::object();       // For a config's `model`, less the name and what each call gives it.
  std::vector<LayerWeight> weights;  // In Keras's order.
  // What the arguments of a call are named, in order. The first `input_parameters` of them make up `input`.
  std::vector<std::string> parameters{"inputs", "training", "mask"};
  size_t input_parameters = 1;
};

// Refuses, through `layer`, whatever tapdbg cannot compute exactly. `input_rank` is 0 if the file does not give it.
LayerTranslation translate_layer(KerasObject& layer, size_t input_rank);

// Whether a config's layer of this type has the option.
bool layer_has_option(const std::string& type, const std::string& option);
// Whether it combines a list of inputs, which may have just one.
bool is_merge(const std::string& type);

}  // namespace tapdbg
