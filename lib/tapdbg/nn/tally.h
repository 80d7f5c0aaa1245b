#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tapdbg/graph/graph.h"
#include "tapdbg/lang/scope.h"

namespace tapdbg {

// Something that each batch adds to, in float64, over one pass through the rows.
struct Total {
  enum class Kind : uint8_t {
    sum,      // Element by element.
    rows,     // Every batch's rows, one after another.
    moments,  // [3, n]: weights, means, and sums of squared deviations from those means.
  };

  Expr part;  // This batch's.
  Kind kind = Kind::sum;
};

// A metric that is not a plain mean of its batches' values, but a function of totals.
struct Tally {
  std::vector<Total> totals;
  // Builds the value from the totals, which may be in another graph. `functions` are those that it may call.
  std::function<Expr(const std::vector<Expr>& totals, const Scope& functions)> result;
  std::string name;
  std::string definition;  // Equal for two runs that compute the same thing.
};

}  // namespace tapdbg
