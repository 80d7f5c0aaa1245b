#pragma once

#include <optional>
#include <vector>

#include "tapdbg/lang/scope.h"

namespace tapdbg {

// One call of prev, running_mean or ema in one graph. The past enters through inputs that a History fills.
struct HistoryCall {
  int64_t distance = 0;         // Of prev. 0 for a mean.
  std::optional<double> decay;  // Of ema.
  Expr source;
  Expr past;
  Expr share;                 // Of a mean: how much of it the present value makes up.
  std::vector<size_t> inner;  // The calls within its argument.
};

// Defines the three functions. Each use of one is added to `calls`.
void define_history_functions(Scope& scope, std::vector<HistoryCall>& calls);

// What one such call remembers from step to step.
class History {
 public:
  // Fills the call's inputs. Returns whether there is enough of a past; prev is NaN until there is.
  bool recall(const HistoryCall& call) const;
  void remember(const HistoryCall& call, const TensorView& present);

 private:
  int64_t count_ = 0;
  std::vector<std::vector<float>> recent_;  // A ring.
  // By element, since a short batch leaves the last rows out.
  std::vector<double> means_;
  std::vector<int64_t> counts_;
};

}  // namespace tapdbg
