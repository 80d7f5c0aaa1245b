#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tapdbg/config/catalog.h"
#include "tapdbg/nn/step_graph.h"
#include "tapdbg/nn/weight_options.h"

namespace tapdbg {

// What a layer's definition can ask of the step that calls it.
class LayerCall {
 public:
  virtual ~LayerCall() = default;

  virtual StepGraph& step() const = 0;
  virtual Expr input() const = 0;
  virtual bool training() const = 0;
  virtual bool trainable() const = 0;
  // The step's names, with `input` and the model's earlier layers.
  virtual const Scope& scope() const = 0;

  // A weight that an optimizer updates, at its latest value.
  virtual Expr weight(const WeightOptions& options, const Shape& shape) = 0;
  // A weight that the layer keeps up itself, as the step found it: see StepGraph::latest and change.
  virtual Expr statistic(const std::string& name, const Shape& shape, const Initializer& initializer,
                         Variables::Role role) = 0;
  // Names a value LAYER.suffix.
  virtual Expr expose(const std::string& suffix, Expr value) = 0;
};

using LayerFunction = std::function<Expr(LayerCall&)>;

// One entry of a model.
struct Layer {
  LayerFunction apply;
  std::string type;
  std::string key;    // In the config.
  std::string name;   // Empty if it has none but its position.
  std::string input;  // Empty for the layer before.
  std::optional<Shape> input_shape;
  bool trainable = true;
  Regularizer activity_regularizer;
};

const Catalog<Layer>& layers();

// Definitions that other files hold.
LayerFunction read_batch_normalization(Options& options);
LayerFunction read_layer_normalization(Options& options);
LayerFunction read_normalization(Options& options);

}  // namespace tapdbg
