#pragma once

#include <functional>

#include "tapdbg/config/catalog.h"
#include "tapdbg/graph/graph.h"
#include "tapdbg/lang/syntax.h"
#include "tapdbg/nn/weight_gradient.h"

namespace tapdbg {

// What an optimizer's rule works from, for one weight.
struct UpdateContext {
  // A slot is a tensor that the optimizer keeps between steps. These replace it by `next` of it, and return that.
  using Next = std::function<Expr(Expr)>;
  Expr slot(const std::string& name, double initial, const Next& next) const {
    return shaped_slot(name, gradient.shape(), initial, next);
  }
  // The weight as the rule sees it in Keras, where weight decay comes first.
  Expr decayed_weight() const;

  std::string weight_name;
  Expr weight;
  Expr decay;            // The share of the weight that weight decay takes away, if any.
  WeightGradient parts;  // After clipping.
  Expr gradient;         // Their sum.
  Expr learning_rate;
  Expr iteration;  // From 1.
  std::function<Expr(const std::string& name, const Shape& shape, double initial, const Next& next)> shaped_slot;
  std::function<Expr(const std::string& name, double initial, const Next& next)> shared_slot;  // One scalar for all.
  std::function<Expr(const Expression&)> evaluate;  // An option that is an expression.
};

// What to add to the weight.
using UpdateRule = std::function<Expr(const UpdateContext&)>;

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

// For the definitions of optimizers.
using OptimizerKinds = std::vector<Catalog<Optimizer>::Kind>;
OptimizerKinds keras_optimizers();
OptimizerKinds torch_optimizers();
Expression read_learning_rate(Options& options, double fallback);

}  // namespace tapdbg
