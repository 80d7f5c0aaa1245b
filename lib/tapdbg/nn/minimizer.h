#pragma once

#include <map>
#include <set>
#include <string>

#include "tapdbg/nn/model_calls.h"
#include "tapdbg/nn/step_spec.h"

namespace tapdbg {

// Builds a step's `minimize` statements: gradients, updates, and the names of both.
class Minimizer {
 public:
  Minimizer(StepGraph& step, ModelCalls& calls) : step_(step), calls_(calls) {}

  // Regularizers are added to the loss unless it is `penalized` already.
  void minimize(const Minimize& statement, bool penalized);

 private:
  class Updates;

  void name_gradients(const Minimize& statement, Gradients& gradients, const std::vector<const Weight*>& weights,
                      const std::vector<Expr>& of_weights);

  StepGraph& step_;
  ModelCalls& calls_;
  size_t statements_ = 0;
  std::map<std::string, std::string> reached_by_;  // For each name with a gradient, the first loss that gave it one.
  std::set<std::string> updated_;                  // Names of weights.
  std::set<std::string> derived_;                  // Names that this made, which get no gradient in turn.
  std::map<std::string, int> times_minimized_;
};

}  // namespace tapdbg
