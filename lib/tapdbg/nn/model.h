#pragma once

#include <string>
#include <vector>

#include "tapdbg/nn/layer.h"

namespace tapdbg {

struct Model {
  std::string name;  // Empty for a config's only `model`, and for an inner one.
  std::vector<Layer> layers;
  // Layers, or further outputs of them such as lstm.state_h. None means the last layer.
  std::vector<std::string> outputs;
};

Model read_model(const std::string& name, const Setting& list);
// The JSON Schema of such a list.
std::string layer_list_schema();

// Refuses what cannot name a layer or a model.
void check_name(const std::string& name, const std::string& key);

}  // namespace tapdbg
