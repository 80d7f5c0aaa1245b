#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tapdbg/keras/layers.h"
#include "tapdbg/keras/operations.h"
#include "tapdbg/keras/saved_model.h"

namespace tapdbg {

// The limit on a model's layers, with a shared layer counted at each use.
inline constexpr size_t kMaxImportedLayers = 10'000;

// A layer or a whole model, as Keras nests them.
struct KerasLayer {
  enum class Kind { input, layer, operation, sequential, functional };
  Kind kind = Kind::layer;
  std::string keras_name;
  std::string name;   // In the config: unique in the whole tree, and fit for expressions.
  std::string scope;  // What comes before that name from outside: "frames." within the TimeDistributed "frames".
  std::string group;  // Where a .keras file keeps its weights.
  bool trainable = true;
  Json input_shape;   // With the batch axis; null if not stated.
  std::string dtype;  // Of an input.
  LayerTranslation translation;
  KerasOperation operation;
  const KerasLayer* same_as = nullptr;  // A layer that two inner models share is described in each.
  std::vector<CallArgument> calls;      // Within a Functional model.
  size_t outputs_used = 1;

  std::vector<KerasLayer> layers;  // Of a model; or the one model that a TimeDistributed wraps.
  CallArgument inputs;
  CallArgument outputs;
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

// One of a model's inputs or outputs.
struct ModelEnd {
  std::string keras_name;  // As compile() and fit() know it.
  std::string key;         // As the config does.
};
std::vector<ModelEnd> model_inputs(const KerasLayer& model);
std::vector<ModelEnd> model_outputs(const KerasLayer& model);

// A config's `model`: each use of a layer in the order of execution, with inner models laid out in line. Also `inputs`,
// `outputs` and `batch_size`, where the model needs them.
Json flatten_network(const KerasLayer& model, LayerNames& names, Remarks& remarks);

}  // namespace tapdbg
