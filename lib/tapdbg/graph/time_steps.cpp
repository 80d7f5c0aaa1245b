#include "tapdbg/graph/time_steps.h"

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

struct CommonFactor : Marker {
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

Expr common_factor(Expr matrix) {
  return matrix.graph().add(std::make_shared<CommonFactor>(), {matrix}, matrix.shape());
}

bool has_common_factor(Expr product, Expr factor) {
  // A second derivative uses the factor transposed.
  const Attributes plain_product{0, 0};
  return dynamic_cast<const CommonFactor*>(factor->op.get()) != nullptr &&
         product->op->family() == Op::Family::matrix_product && product->inputs[0] != factor &&
         product->op->attributes() == plain_product;
}

Expr common_factor_gradient(const std::vector<Expr>& products, const std::vector<Expr>& gradients) {
  std::vector<Expr> rows;
  rows.reserve(products.size());
  for (const Expr product : products) rows.push_back(product->inputs[0]);
  const Expr left = concatenate(rows, 0);
  return matmul_transposed(left, true, concatenate(gradients, 0), false);
}

}  // namespace tapdbg
