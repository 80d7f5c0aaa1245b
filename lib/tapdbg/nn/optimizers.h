#pragma once

#include <functional>

#include "tapdbg/config/catalog.h"
#include "tapdbg/graph/graph.h"
#include "tapdbg/lang/syntax.h"
#include "tapdbg/nn/weight_gradient.h"

namespace tapdbg {

// What an optimizer's rule works from, for one weight.
struct Descent {
  // A tensor that the optimizer keeps between steps: replaces it by `next` of it, and returns that.
  using Slot = std::function<Expr(const std::string& name, double initial, const std::function<Expr(Expr)>& next)>;

  WeightGradient parts;  // After clipping.
  Expr gradient;         // Their sum.
  Expr learning_rate;
  Expr iteration;    // From 1.
  Slot slot;         // Shaped like the weight.
  Slot shared_slot;  // One scalar for all weights.
};

// What to add to the weight.
using UpdateRule = std::function<Expr(const Descent&)>;

struct Optimizer {
  UpdateRule rule;
  Expression learning_rate;
  double weight_decay = 0;
  double clipnorm = 0;  // 0 for none.
  double clipvalue = 0;
  double global_clipnorm = 0;
  std::string type;

  void clip_gradients(std::vector<WeightGradient>& gradients) const;
};

const Catalog<Optimizer>& optimizers();

}  // namespace tapdbg
