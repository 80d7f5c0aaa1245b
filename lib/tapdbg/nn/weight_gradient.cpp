#include "tapdbg/nn/weight_gradient.h"

#include <algorithm>

#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"

namespace tapdbg {

WeightGradient::WeightGradient(Expr whole, const std::vector<Expr>& versions, Gradients& gradients) : whole_(whole) {
  for (const Expr version : versions)
    for (const Expr consumer : gradients.consumers(version)) parts_.push_back({consumer});
  const auto is_lookup = [](const Part& part) { return part.lookup->op->family() == Op::Family::lookup; };
  if (!std::ranges::all_of(parts_, is_lookup)) parts_.clear();
  for (Part& part : parts_) part.gradient = gradients.of(part.lookup);
}

Expr WeightGradient::sum_of(Expr (*function)(Expr)) const {
  Expr total;
  for (const auto& [lookup, gradient] : parts_) {
    const Expr scattered = lookup->op->gradient(lookup, function(gradient), 0);
    total = total ? total + scattered : scattered;
  }
  return total ? total : function(whole_);
}

Expr WeightGradient::squared_norm() const {
  Expr total;
  for (const Part& part : parts_) total = total ? total + sum(square(part.gradient)) : sum(square(part.gradient));
  return total ? total : sum(square(whole_));
}

void WeightGradient::change(const std::function<Expr(Expr)>& function) {
  for (Part& part : parts_) part.gradient = function(part.gradient);
  whole_ = parts_.empty() ? function(whole_) : sum_of([](Expr part) { return part; });
}

}  // namespace tapdbg
