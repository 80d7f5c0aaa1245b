#pragma once

#include <deque>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "tapdbg/nn/model.h"

namespace tapdbg {

// A weight that an optimizer may update.
struct Weight {
  std::vector<Name> names;  // Its own, then its alias if it has one.
  const Model* model;       // Null if the weight is frozen.
  Expr variable;
  std::vector<Expr> versions;  // Each value of it that a call has used: more than one after a `minimize`.
  Constraint constraint;
};

// Applies models within one step, and keeps track of their weights.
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
  void add_parameter(const Name& name, Expr variable);
  // A variable's value so far, which counts for its gradient if it is a weight.
  Expr read_latest(Expr variable);
  // The mask that a layer gave its output, if `value` is one.
  Masked with_mask(Expr value) const;

  // The trainable weights that calls have used so far.
  std::vector<const Weight*> weights_of(const std::vector<std::string>& models) const;
  std::vector<const Weight*> weights_matching(const std::vector<std::string>& patterns, const std::string& key) const;
  // `loss` plus these models' regularizers, where their weights or outputs went into it.
  Expr with_penalties(Expr loss, const std::vector<std::string>& models);

 private:
  struct Run;
  class Context;
  struct Penalty {
    const Model* model;
    Expr subject;
    Regularizer regularizer;
    double scale;
  };

  StepGraph& step_;
  Model step_model_;
  std::optional<std::string> step_prefix_ = "";
  std::unique_ptr<Run> step_run_;
  std::deque<Weight> weights_;
  std::unordered_map<size_t, Weight*> weight_by_node_;
  std::vector<Penalty> penalties_;
  std::unordered_map<size_t, Expr> mask_by_node_;
};

}  // namespace tapdbg
