#include "tapdbg/graph/time_steps.h"

#include <algorithm>

#include "tapdbg/graph/arrays.h"
#include "tapdbg/graph/op.h"

namespace tapdbg {
namespace {

// Changes nothing, and is there for differentiation to recognize.
class Marker : public Op {
 public:
  Attributes attributes() const override { return {}; }
  bool is_view() const override { return true; }
  bool passes_gradient(size_t) const override { return true; }
  Expr gradient(Expr, Expr upstream, size_t) const override { return upstream; }
  std::vector<int64_t> sources(Expr, int64_t element, size_t, const Values&) const override { return {element}; }
};

struct TimeSeries : Marker {
  explicit TimeSeries(std::vector<Expr> each) : steps(std::move(each)) {}
  std::string describe() const override { return "time_series"; }

  std::vector<Expr> steps;
};

struct ReusedMatrix : Marker {
  std::string describe() const override { return "common_factor"; }
};

}  // namespace

Expr time_series(const std::vector<Expr>& steps) {
  const Expr stacked = stack(steps, 1);
  return stacked.graph().add(std::make_shared<TimeSeries>(steps), {stacked}, stacked.shape());
}

std::span<const Expr> steps_of(Expr node) {
  for (; node->op->is_view() && node->op->passes_gradient(0); node = node->inputs[0])
    if (const auto* series = dynamic_cast<const TimeSeries*>(node->op.get())) return series->steps;
  return {};
}

Expr reused_matrix(Expr matrix) {
  return matrix.graph().add(std::make_shared<ReusedMatrix>(), {matrix}, matrix.shape());
}

bool is_reused_matrix(Expr node) { return dynamic_cast<const ReusedMatrix*>(node->op.get()) != nullptr; }

bool takes_reused_matrix(Expr node, size_t input) {
  if (input != 1 || !is_reused_matrix(node->inputs[1])) return false;
  // The products of a second derivative take it transposed.
  return node->op->family() == Op::Family::matrix_product && node->op->attributes() == Attributes{0, 0};
}

Expr reused_matrix_gradient(const std::vector<Expr>& products, const std::vector<Expr>& gradients) {
  const OriginScope scope(products[0]);
  if (products.size() == 1) return products[0]->op->gradient(products[0], gradients[0], 1);
  std::vector<Expr> rows;
  rows.reserve(products.size());
  for (const Expr product : products) rows.push_back(product->inputs[0]);
  const Expr left = concatenate(rows, 0);
  // The gradient of the loop's inputs is often the same stack, which is then made once.
  const bool stacks = std::ranges::count(gradients, gradients[0].size(), &Expr::size) == std::ssize(gradients);
  const Expr all = stacks ? stack(gradients, 0) : concatenate(gradients, 0);
  const Expr right = reshape(all, {left.shape()[0], gradients[0].shape()[1]});
  return matmul_transposed(left, true, right, false);
}

}  // namespace tapdbg
