#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "tapdbg/nn/model.h"
#include "tapdbg/nn/step_weights.h"

namespace tapdbg {

// Applies models within one step, and gives their layers names and weights.
class ModelCalls {
 public:
  explicit ModelCalls(StepGraph& step);
  ~ModelCalls();

  // The layers' outputs are named `prefix` + layerN; with no prefix they have no names.
  // Within the model the first input is `x`, and several are x1, x2 and so on. With none, layers read the step's names.
  // Returns one value for each of the model's outputs.
  std::vector<Masked> call(const Model& model, const std::vector<Expr>& inputs,
                           const std::optional<std::string>& prefix, bool training);
  // Applies a layer that is a statement of the step. Its weights, like the step's parameters, belong to no named model.
  void call_in_step(const Layer& layer, const Scope& scope, bool training);
  void add_parameter(const Name& name, Expr variable) { weights_.use({{name}, &step_model_, variable}); }
  // The mask that a layer gave its output, if `value` is one.
  Masked with_mask(Expr value) const;
  StepWeights& weights() { return weights_; }

 private:
  struct Run;
  class Context;

  StepGraph& step_;
  StepWeights weights_;
  Model step_model_;
  std::optional<std::string> step_prefix_ = "";
  std::unique_ptr<Run> step_run_;
  std::unordered_map<size_t, Expr> mask_by_node_;
};

}  // namespace tapdbg
