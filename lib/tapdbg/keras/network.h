#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tapdbg/keras/layers.h"
#include "tapdbg/keras/saved_model.h"

namespace tapdbg {

// The limit on a model's layers, with a shared layer counted at each use.
inline constexpr size_t kMaxImportedLayers = 10'000;

// A tensor in a Functional model: the `output`th result of the `call`th use of a layer. Or else a constant.
struct TensorSource {
  std::string layer;
  size_t call = 0;
  size_t output = 0;
  std::string constant;
};

struct LayerUse {
  std::vector<TensorSource> inputs;
  std::optional<bool> training;  // Fixed by the call, whatever the phase.
};

// A layer or a whole model, as Keras nests them.
struct KerasLayer {
  enum class Kind { input, layer, sequential, functional };
  Kind kind = Kind::layer;
  std::string keras_name;
  std::string name;   // In the config: unique in the whole tree, and fit for expressions.
  std::string group;  // Where a .keras file keeps its weights.
  bool trainable = true;
  Json input_shape = Json::array();  // With the batch axis; null if not stated.
  LayerTranslation translation;
  std::vector<LayerUse> calls;  // Within a Functional model.

  std::vector<KerasLayer> layers;
  std::vector<TensorSource> inputs;
  std::vector<TensorSource> outputs;
};

// Gives out names that expressions can use, as near as can be to the ones asked for.
class LayerNames {
 public:
  // A name that is taken gets `owner` in front of it, and then a number.
  std::string claim(std::string_view wanted, std::string_view owner = {});

 private:
  std::set<std::string> taken_;
};

KerasLayer read_network(const Description& description, LayerNames& names, Remarks& remarks);

// A config's `model`: each use of a layer in the order of execution, with nested models laid out in line.
Json flatten_network(const KerasLayer& model, LayerNames& names, Remarks& remarks);

}  // namespace tapdbg
