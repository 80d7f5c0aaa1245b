#pragma once

#include <functional>

#include "tapdbg/config/catalog.h"
#include "tapdbg/graph/graph.h"

namespace tapdbg {

struct Activation {
  std::function<Expr(Expr)> apply;
  std::string type;
};

const Catalog<Activation>& activations();

// `x` less its largest along an axis, whose exponential cannot overflow.
Expr subtract_max(Expr x, int64_t axis);
Expr log_softmax(Expr x, int64_t axis);

}  // namespace tapdbg
