#include "tapdbg/base/error.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"

namespace tapdbg {
namespace {

// An operand's last two axes, read as they are or transposed.
struct Factor {
  Expr matrices;
  bool transposed = false;

  int64_t rows() const { return matrices.shape()[matrices.rank() - (transposed ? 1 : 2)]; }
  int64_t columns() const { return matrices.shape()[matrices.rank() - (transposed ? 2 : 1)]; }
  Matrix layout() const { return transposed ? Matrix{nullptr, 1, rows()} : Matrix{nullptr, columns(), 1}; }
  Factor flipped() const { return {matrices, !transposed}; }
};

Expr product_of(const Factor& a, const Factor& b);

// Both operands have the same leading axes.
class MatMul : public Op {
 public:
  MatMul(const Factor& a, const Factor& b, int64_t batches)
      : a_(a), b_(b), batches_(batches), product_{a.layout(), b.layout(),  nullptr,    b.columns(),
                                                  a.rows(),   b.columns(), a.columns()} {}

  std::string describe() const override {
    return fmt::format("matmul{}{}", a_.transposed ? " transpose_a" : "", b_.transposed ? " transpose_b" : "");
  }
  Attributes attributes() const override { return {a_.transposed ? 1 : 0, b_.transposed ? 1 : 0}; }
  Family family() const override { return Family::matrix_product; }
  double multiply_adds() const override {
    return static_cast<double>(batches_ * product_.m * product_.n) * static_cast<double>(product_.k);
  }

  void run(const Operands& operands) const override {
    const bool by_columns = splits_columns();
    const int64_t row = by_columns ? 0 : operands.first;
    const int64_t column = by_columns ? operands.first : 0;
    const auto& [a, b, out, out_stride, m, n, k] = product_;
    Product part = product_;
    (by_columns ? part.n : part.m) = operands.last - operands.first;
    for (int64_t batch = 0; batch < batches_; ++batch) {
      part.a.data = operands.in(0) + batch * m * k + row * a.row_stride;
      part.b.data = operands.in(1) + batch * k * n + column * b.column_stride;
      part.out = operands.out() + (batch * m + row) * n + column;
      active_kernels().multiply(part, operands.prefetcher);
    }
  }

  Partition partition() const override {
    const auto& [a, b, out, out_stride, m, n, k] = product_;
    const int64_t cycles = batches_ * m * std::max(n, kWidestVector) * k / 16;
    return splits_columns() ? Partition{n, 2 * kWidestVector, cycles, true} : Partition{m, 2, cycles, true};
  }

  bool passes_gradient(size_t) const override { return true; }
  Expr gradient(Expr, Expr upstream, size_t input) const override {
    const Factor g{upstream};
    if (input == 0) return a_.transposed ? product_of(b_, g.flipped()) : product_of(g, b_.flipped());
    return b_.transposed ? product_of(g.flipped(), a_) : product_of(a_.flipped(), g);
  }

  std::vector<int64_t> sources(Expr, int64_t element, size_t input, const Values&) const override {
    const auto& [a, b, out, out_stride, m, n, k] = product_;
    const int64_t batch = element / (m * n);
    if (input == 0) return strided_range(batch * m * k + element / n % m * a.row_stride, k, a.column_stride);
    return strided_range(batch * k * n + element % n * b.column_stride, k, b.row_stride);
  }

 private:
  // Threads split the result, never k. Splitting rows keeps each sample on one core from layer to layer; columns are
  // split only where every thread would otherwise read all of a large b.
  bool splits_columns() const {
    constexpr int64_t kLargeFactor = 64 * 1024;
    return product_.n > product_.m && product_.k * product_.n > kLargeFactor;
  }

  Factor a_;
  Factor b_;
  int64_t batches_;
  Product product_;
};

Shape leading_axes(Expr a) { return {a.shape().begin(), a.shape().end() - 2}; }

Shape with_matrix(Shape leading, int64_t rows, int64_t columns) {
  leading.insert(leading.end(), {rows, columns});
  return leading;
}

Expr product_of(const Factor& a, const Factor& b) {
  const Shape leading = leading_axes(a.matrices);
  return a.matrices.graph().add(std::make_shared<MatMul>(a, b, element_count(leading)), {a.matrices, b.matrices},
                                with_matrix(leading, a.rows(), b.columns()));
}

}  // namespace

Expr matmul_transposed(Expr a, bool transpose_a, Expr b, bool transpose_b) {
  const Factor left{to_float(a), transpose_a};
  const Factor right{to_float(b), transpose_b};
  if (a.rank() < 2 || b.rank() < 2 || leading_axes(a) != leading_axes(b) || left.columns() != right.rows())
    throw InputError("the shapes {} and {} cannot be multiplied as matrices", to_string(a.shape()),
                     to_string(b.shape()));
  return product_of(left, right);
}

Expr matmul(Expr a, Expr b) {
  if (a.rank() == 0 || b.rank() == 0 || a.shape().back() != b.shape()[std::max<int64_t>(0, b.rank() - 2)])
    throw InputError("the shapes {} and {} cannot be multiplied as matrices", to_string(a.shape()),
                     to_string(b.shape()));
  a = to_float(a);
  b = to_float(b);
  const int64_t depth = a.shape().back();
  if (b.rank() <= 2) {  // One product for all of a's leading axes.
    Shape shape(a.shape().begin(), a.shape().end() - 1);
    const Expr rows = reshape(a, {element_count(shape), depth});
    if (b.rank() == 2) shape.push_back(b.shape()[1]);
    return reshape(product_of({rows}, {b.rank() == 2 ? b : expand_dims(b, 1)}), shape);
  }
  const Expr left = a.rank() == 1 ? expand_dims(a, 0) : a;
  Shape shape = broadcast_shapes(leading_axes(left), leading_axes(b));
  const Expr right = broadcast_to(b, with_matrix(shape, depth, b.shape().back()));
  const Expr result = product_of({broadcast_to(left, with_matrix(shape, Factor{left}.rows(), depth))}, {right});
  shape.push_back(b.shape().back());
  return a.rank() == 1 ? reshape(result, shape) : result;
}

}  // namespace tapdbg
