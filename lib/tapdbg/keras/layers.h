#pragma once

#include <string>
#include <vector>

#include "tapdbg/keras/object.h"

namespace tapdbg {

// One of Keras's layers in tapdbg's terms, apart from where it is in the network.
struct LayerTranslation {
  Json entry = Json::object();       // For a config's `model`, less the name and the input.
  std::vector<std::string> weights;  // In Keras's order: "kernel", "bias".
  // A layer of several inputs has no entry. It becomes an expression, with this between them: " + " or ", ".
  std::string between;
  std::string before;
  std::string after;
  bool averages = false;
  bool aligns_ranks = false;  // A merge layer lines up the batch axes, where an operator broadcasts as NumPy does.
  bool makes_mask = false;
};

// Refuses, through `layer`, whatever tapdbg cannot compute exactly.
LayerTranslation translate_layer(KerasObject& layer, bool is_operator);

// Whether an optimizer moves a weight such as "kernel", when its layer is trainable.
bool is_learned(std::string_view weight);

}  // namespace tapdbg
