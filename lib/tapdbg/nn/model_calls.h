#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "tapdbg/nn/step_spec.h"

namespace tapdbg {

// A weight that an optimizer may update.
struct Weight {
  std::vector<Scope::Name> names;  // Its own, then its alias if it has one.
  const Model* model;              // Null if the weight is frozen.
  Expr variable;
  std::vector<Expr> versions;  // Each value of it that a call has used: more than one after a `minimize`.
  Constraint constraint;
};

// Applies models within one step, and keeps track of their weights.
class ModelCalls {
 public:
  explicit ModelCalls(StepGraph& step) : step_(step) {}

  // The layers' outputs are named `prefix` + layerN; with no prefix they have no names.
  Expr call(const Model& model, Expr input, const std::optional<std::string>& prefix, bool training);

  // The trainable weights that calls have used so far.
  std::vector<const Weight*> weights_of(const std::vector<std::string>& models) const;
  // `loss` plus these models' regularizers, where their weights or outputs went into it.
  Expr with_penalties(Expr loss, const std::vector<std::string>& models);

 private:
  class Context;
  struct Penalty {
    const Model* model;
    Expr subject;
    Regularizer regularizer;
    double scale;
  };

  StepGraph& step_;
  std::deque<Weight> weights_;
  std::unordered_map<size_t, Weight*> weight_by_node_;
  std::vector<Penalty> penalties_;
};

}  // namespace tapdbg
