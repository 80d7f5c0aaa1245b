#pragma once

#include <functional>
#include <vector>

#include "tapdbg/graph/gradients.h"

namespace tapdbg {

// A weight's gradient as an optimizer gets it in Keras on TensorFlow. That of a table which is only looked up stays in
// parts, one for each token, and clipping, squares and absolute values apply to the parts. So when a token repeats in
// a batch, Adam averages the sum of its squares, not the square of its sum.
class WeightGradient {
 public:
  explicit WeightGradient(Expr whole) : whole_(whole) {}
  // In parts, if nothing but lookups reads these values of the weight.
  WeightGradient(Expr whole, const std::vector<Expr>& versions, Gradients& gradients);

  Expr whole() const { return whole_; }
  // Shaped like the weight.
  Expr sum_of(Expr (*function)(Expr)) const;
  Expr squared_norm() const;
  void change(const std::function<Expr(Expr)>& function);

 private:
  struct Part {
    Expr lookup;
    Expr gradient;  // Of the lookup's result.
  };

  Expr whole_;
  std::vector<Part> parts_;
};

}  // namespace tapdbg
