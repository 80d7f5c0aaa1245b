#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "tapdbg/nn/statements.h"
#include "tapdbg/nn/step_weights.h"
#include "tapdbg/nn/updates.h"

namespace tapdbg {

// Builds a step's gradients and updates, and the names of both.
class Minimizer {
 public:
  Minimizer(StepGraph& step, StepWeights& weights) : step_(step), weights_(weights) {}

  // Regularizers are added to the loss unless it is `penalized` already.
  void minimize(const Minimize& statement, bool penalized);
  void backward(const Backward& statement);
  // Returns the weights that it updated. Its expressions are of `scope`.
  std::vector<const Weight*> optimize(const Optimize& statement, const Scope& scope);

 private:
  // Where a loss is named, and by what name.
  struct Objective {
    const std::string& key;
    const std::string& loss;
  };
  struct WeightGradients {
    std::vector<const Weight*> weights;
    std::vector<Expr> values;
    Gradients* all;
  };
  // A weight's gradient between `backward` and `optimize`.
  struct Pending {
    Expr gradient;
    Gradients* source = nullptr;  // If it is one loss's and unchanged, so that it can still be taken in parts.
    Expr kept;                    // The variable that carries it to the next step, if nothing clears it.
  };

  bool training() const { return step_.variant.phase == Phase::train; }
  Expr find_loss(const Objective& objective) const;
  WeightGradients differentiate(const Objective& objective, Expr loss, std::vector<const Weight*> weights, bool active);
  void name_gradients(const Objective& objective, const WeightGradients& found);
  void set_gradient(Pending& pending, Expr gradient, Gradients* source);

  StepGraph& step_;
  StepWeights& weights_;
  UpdateLog log_;
  size_t statements_ = 0;
  std::map<std::string, std::string> reached_by_;  // For each name with a gradient, the first loss that gave it one.
  std::set<std::string> trained_;                  // Names of the weights that an earlier loss was to train.
  std::map<std::string, int> times_minimized_;
  std::unordered_map<const Weight*, Pending> pending_;
};

}  // namespace tapdbg
