#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/config/catalog.h"
#include "tapdbg/lang/syntax.h"
#include "tapdbg/nn/activations.h"
#include "tapdbg/nn/step_graph.h"
#include "tapdbg/nn/weight_options.h"

namespace tapdbg {

struct Layer;
struct Model;

// What passes from layer to layer. The mask has the value's leading axes, and is false where a sequence is only
// padding.
struct Masked {
  Masked() = default;
  Masked(Expr tensor, Expr kept = {}) : value(tensor), mask(kept) {}

  Expr value;
  Expr mask;  // Nothing if every element counts.
};

// What a layer's definition can ask of the step that calls it.
class LayerCall {
 public:
  virtual ~LayerCall() = default;

  virtual StepGraph& step() const = 0;
  virtual const std::vector<Masked>& inputs() const = 0;
  // For a layer that takes one input, and so refuses a list.
  const Expr& input() const { return only_input().value; }
  const Expr& mask() const { return only_input().mask; }
  const Masked& only_input() const;
  // For any other layer. Refuses too few inputs, or too many.
  static constexpr size_t kAnyNumber = SIZE_MAX;
  const std::vector<Masked>& counted_inputs(size_t least, size_t most) const;
  // An expression of the step's names, `input` and the model's earlier layers.
  virtual Masked evaluate(const Expression& expression) const = 0;
  Expr evaluate_mask(const Expression& expression) const;  // Nothing for a bare `false`.

  virtual bool training() const = 0;
  virtual bool trainable() const = 0;
  // How many time steps of each sample lie one after another on the batch axis: 1, but for time_distributed.
  virtual int64_t folded_steps() const = 0;

  // A weight that an optimizer updates, at its latest value.
  virtual Expr weight(const WeightOptions& options, const Shape& shape) = 0;
  // A weight that the layer keeps up itself, as the step found it: see StepGraph::latest and change.
  virtual Expr statistic(const std::string& name, const Shape& shape, const Initializer& initializer,
                         Variables::Role role) = 0;
  // A state that goes from batch to batch: its value so far, and the value that this call leaves.
  virtual Expr carried_state(const std::string& name, const Shape& shape) = 0;
  virtual void carry_state(const std::string& name, Expr value) = 0;
  // Names a value LAYER.suffix. Go on with the result, which may stand in for the value.
  virtual Expr expose(const std::string& suffix, Expr value) = 0;
  // As expose, for one more output of the layer, which its activity regularizer counts too.
  virtual Expr output(const std::string& suffix, Masked value) = 0;

  // Applies a layer that is part of this one. Its names start with LAYER.part, or with no `part` are this layer's own.
  // `steps` is the number of time steps that the caller has folded into the batch axis.
  virtual Masked call_part(const std::string& part, const Layer& layer, std::vector<Masked> inputs, int64_t steps) = 0;
  // Applies an inner model to this layer's inputs. Each of its layers is a part.
  virtual Masked call_model(const Model& model) = 0;
};

// A layer that returns a plain Expr drops the mask, as a Keras layer does that does not support masking.
using LayerFunction = std::function<Masked(LayerCall&)>;

// One entry of a model.
struct Layer {
  LayerFunction apply;
  std::string type;
  std::string key;                        // In the config.
  std::optional<Setting> setting;         // What it was read from.
  std::string name;                       // Empty if it has none but its position.
  std::string shares;                     // The earlier layer that it calls again, if it has no `apply` of its own.
  std::vector<Expression> inputs;         // Empty for the layer before.
  std::optional<Expression> mask;         // In place of the first input's.
  std::optional<Expression> output_mask;  // In place of the one that the layer makes or passes on.
  std::optional<bool> training;           // In place of the caller's.
  std::optional<Shape> input_shape;
  std::optional<Code> code;
  bool trainable = true;
  Regularizer activity_regularizer;
};

const Catalog<Layer>& layers();
Layer read_layer(const Setting& setting);
// The layer `original`, with the name and the arguments of the `shared` entry that calls it again.
Layer called_again(const Layer& original, const Layer& shared);

// Each file of layers lists its own, as in {{"dense"}, any_layer<read_dense>}.
using LayerKinds = std::vector<Catalog<Layer>::Kind>;
LayerKinds core_layers();
LayerKinds convolution_layers();
LayerKinds pooling_layers();
LayerKinds reshaping_layers();
LayerKinds normalization_layers();
LayerKinds noise_layers();
LayerKinds merge_layers();
LayerKinds recurrent_layers();
LayerKinds attention_layers();
LayerKinds einsum_layers();
LayerKinds wrapper_layers();

// Adds the options that every layer has.
Layer with_common_options(Options& options, LayerFunction apply);
template <LayerFunction (*kRead)(Options&)>
Layer any_layer(Options& options) {
  return with_common_options(options, kRead(options));
}

// For the definitions of layers.
inline constexpr std::string_view kShapeSchema = R"({"type":"array","items":{"type":["integer","null"]}})";
std::optional<Code> read_code(Options& options);  // The option `code`, as in "train.py:21".
Shape read_shape(const Setting& setting);         // A null reads as -1: whatever fits.
// `batch`, with a last axis of 1 added or dropped if that gives its samples such a shape. Else an error about `key`.
Expr with_sample_shape(Expr batch, const Shape& sample, const std::string& key);
// An option that names tensors: an expression, or a list of them.
std::vector<Expression> read_expressions(Options& options, std::string_view name);
std::optional<Expression> read_mask(Options& options, std::string_view name);  // For evaluate_mask.
// An option that is a whole number or a list of them. Empty if it is absent.
std::vector<int64_t> read_integer_list(Options& options, std::string_view name, int64_t min, int64_t max);
std::string inner_layer_schema();  // Of an option that is a layer.
// Names `before` LAYER.pre, and applies the activation to it.
Expr activate(LayerCall& call, const Activation& activation, Expr before);
// `mask` with axes of size 1 at its end, so that it broadcasts to `value`.
Expr spread_mask(Expr mask, Expr value);
// The same value, but a crossentropy no longer finds the logits behind it. In Keras any operation has that effect.
Expr without_logits(Expr a);
// `a` over its Euclidean length along the axes, or over `least` if that is more.
Expr unit_length(Expr a, const std::vector<int64_t>& axes, double least);

}  // namespace tapdbg
