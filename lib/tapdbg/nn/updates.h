#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tapdbg/nn/optimizers.h"
#include "tapdbg/nn/step_weights.h"

namespace tapdbg {

// What the optimizers of one step have done so far.
struct UpdateLog {
  std::set<std::string> derived;                   // Names of gradients, slots and updates, which get no gradient.
  std::map<std::string, std::string> first_owner;  // By weight: the `owner` of the first optimizer to update it.
};

// One optimizer at work in one step.
class Updates {
 public:
  // `owner` starts the names of the optimizer's own variables. Unless it is `active`, it only makes the names.
  Updates(StepGraph& step, UpdateLog& log, const Optimizer& optimizer, std::string owner, bool active);

  // Clips the gradients as the optimizer's options say, under the name `clipped_as`, and updates each weight.
  void apply(const std::vector<const Weight*>& weights, std::vector<WeightGradient> gradients,
             const std::string& clipped_as);

 private:
  void apply(const Weight& weight, const WeightGradient& parts);
  Expr number(const Expression& option) const;
  Expr define(const Name& name, Expr value);
  Expr advance(const std::vector<Name>& names, const Shape& shape, double initial, const UpdateContext::Next& next);

  StepGraph& step_;
  UpdateLog& log_;
  const Optimizer& optimizer_;
  std::string owner_;
  bool active_;
  Expr learning_rate_;
  Expr iteration_;
  std::map<std::string, Expr> shared_;
};

}  // namespace tapdbg
