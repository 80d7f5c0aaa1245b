#pragma once

#include <deque>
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

// What a regularizer adds to the loss of a model, for a weight or an output.
struct Penalty {
  const Model* model;
  Expr subject;
  Regularizer regularizer;
  double scale;
};

// The weights that a step has used so far, and their penalties.
class StepWeights {
 public:
  explicit StepWeights(StepGraph& step) : step_(step) {}

  // Notes a use of a weight, which may be known already, and returns its latest value. Each value is penalized once.
  Expr use(Weight weight, const Regularizer& regularizer = {});
  void add_penalty(Penalty penalty) { penalties_.push_back(std::move(penalty)); }
  // A variable's value so far, which counts for its gradient if it is a weight.
  Expr read_latest(Expr variable);

  // These two leave out frozen weights.
  std::vector<const Weight*> of_models(const std::vector<std::string>& models) const;
  std::vector<const Weight*> matching(const std::vector<std::string>& patterns, const std::string& key) const;
  // `loss` plus these models' regularizers, where their weights or outputs went into it.
  Expr with_penalties(Expr loss, const std::vector<std::string>& models) const;

 private:
  StepGraph& step_;
  std::deque<Weight> weights_;
  std::unordered_map<size_t, Weight*> weight_by_node_;
  std::vector<Penalty> penalties_;
};

}  // namespace tapdbg
