#pragma once

#include <functional>

#include "tapdbg/config/catalog.h"
#include "tapdbg/graph/graph.h"
#include "tapdbg/nn/initializers.h"

namespace tapdbg {

using Regularizer = std::function<Expr(Expr)>;  // A scalar penalty. Empty for none.
using Constraint = std::function<Expr(Expr)>;   // Applied after each update. Empty for none.

// {"l1": ..., "l2": ...}, or a regularizer's name.
Regularizer read_regularizer(Options& options, std::string_view name);
const Catalog<Regularizer>& regularizers();
const Catalog<Constraint>& constraints();

// The options NAME_initializer, NAME_regularizer and NAME_constraint of a layer.
struct WeightOptions {
  WeightOptions(Options& options, const std::string& weight, const std::string& default_initializer);

  // The same options for a weight of one part of the layer: PART.kernel.
  WeightOptions of_part(const std::string& part) const;

  std::string name;
  Initializer initializer;
  Regularizer regularizer;
  Constraint constraint;
};

}  // namespace tapdbg
