#include "tapdbg/base/error.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/graph/packing.h"
#include "tapdbg/graph/time_steps.h"
#include "tapdbg/graph/transposes.h"

namespace tapdbg {
namespace {

constexpr int64_t kLargeFactor = 64 * 1024;  // Floats. Such a one crowds the second cache.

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

// Both operands have the same leading axes. A third input, if there is one, is the second, packed.
class MatMul : public Op {
 public:
  MatMul(const Factor& a, const Factor& b, int64_t batches, int64_t packed_stride)
      : a_(a), b_(b), batches_(batches), product_{a.layout(), b.layout(),  nullptr,     b.columns(),
                                                  a.rows(),   b.columns(), a.columns(), packed_stride} {}

  std::string describe() const override {
    return fmt::format("matmul{}{}", a_.transposed ? " transpose_a" : "", b_.transposed ? " transpose_b" : "");
  }
  Attributes attributes() const override { return {a_.transposed ? 1 : 0, b_.transposed ? 1 : 0}; }
  Family family() const override { return Family::matrix_product; }
  double multiply_adds() const override {
    return static_cast<double>(batches_ * product_.m * product_.n) * static_cast<double>(product_.k);
  }

  void run(const Operands& operands) const override {
    const auto& [a, b, out, out_stride, m, n, k, packed_stride] = product_;
    const bool by_columns = splits_columns();
    const int64_t column = by_columns ? operands.first : 0;
    Product part = product_;
    if (by_columns) part.n = operands.last - operands.first;
    // The rows are numbered through all batches.
    for (int64_t row = by_columns ? 0 : operands.first, end = by_columns ? batches_ * m : operands.last; row < end;
         row += part.m) {
      const int64_t batch = batches_ == 1 ? 0 : row / m;
      part.m = std::min(end, (batch + 1) * m) - row;
      part.a.data = operands.in(0) + batch * m * k + (row - batch * m) * a.row_stride;
      part.b.data = packed_stride != 0 ? operands.in(2) + column * packed_stride
                                       : operands.in(1) + batch * k * n + column * b.column_stride;
      part.out = operands.out() + row * n + column;
      active_kernels().multiply(part, operands.prefetcher);
    }
  }

  Partition partition() const override {
    const int64_t cycles = batches_ * product_.m * std::max(product_.n, kWidestVector) * product_.k / 16;
    if (splits_columns()) return {product_.n, 2 * kWidestVector, cycles, batches_ == 1};
    return {batches_ * product_.m, 2, cycles, batches_ == 1};
  }
  Rows rows() const override {
    constexpr int64_t kRowsForEachPass = 64;  // Over the second factor.
    if (splits_columns()) return {};
    if (product_.packed_stride == 0 || a_.transposed) return {batches_};
    return {product_.m, 0b110, kRowsForEachPass};
  }

  bool passes_gradient(size_t input) const override { return input < 2; }
  Expr gradient(Expr, Expr upstream, size_t input) const override {
    const Factor g{upstream};
    if (input == 0) return a_.transposed ? product_of(b_, g.flipped()) : product_of(g, b_.flipped());
    return b_.transposed ? product_of(g.flipped(), a_) : product_of(a_.flipped(), g);
  }

  std::vector<int64_t> sources(Expr, int64_t element, size_t input, const Values&) const override {
    if (!passes_gradient(input)) return {};
    const auto& [a, b, out, out_stride, m, n, k, packed_stride] = product_;
    const int64_t batch = element / (m * n);
    if (input == 0) return strided_range(batch * m * k + element / n % m * a.row_stride, k, a.column_stride);
    return strided_range(batch * k * n + element % n * b.column_stride, k, b.row_stride);
  }

 private:
  // Threads split the result, never k. Splitting rows keeps each sample on one core from layer to layer; columns are
  // split only where every thread would otherwise read all of a large b.
  bool splits_columns() const { return product_.n > product_.m && product_.k * product_.n > kLargeFactor; }

  Factor a_;
  Factor b_;
  int64_t batches_;
  Product product_;
};

// Matrices that were just transposed are read where they are stored. A loop's kernel is better transposed once.
Factor factor_of(Expr matrices) {
  const std::optional<Layout> layout = Layout::of_transposed(matrices);
  if (!layout || matrices.rank() < 2 || is_reused_matrix(matrices)) return {matrices};
  Axes swapped = all_axes(matrices);
  std::iter_swap(swapped.end() - 2, swapped.end() - 1);
  return layout->order() == swapped ? Factor{layout->stored(matrices), true} : Factor{matrices};
}

Shape leading_axes(Expr a) { return {a.shape().begin(), a.shape().end() - 2}; }

Shape with_matrix(Shape leading, int64_t rows, int64_t columns) {
  leading.insert(leading.end(), {rows, columns});
  return leading;
}

// Otherwise a product packs its second factor by itself, each time that it runs.
bool is_worth_packing_once(const Factor& a, const Factor& b) {
  constexpr int64_t kManyRows = 1024;
  if (b.matrices.rank() != 2 || b.matrices.size() == 0) return false;
  return is_reused_matrix(b.matrices) || (!a.transposed && a.rows() >= kManyRows && b.matrices.size() <= kLargeFactor);
}

// A kernel's gradient sums over the rows of a whole batch. In parts, each thread reads only the rows that it made. This
// is part of the order of the sums.
int64_t parts_of_sum(const Factor& a, const Factor& b) {
  constexpr int64_t kMostParts = 16;
  constexpr int64_t kFewestRows = 128;
  constexpr int64_t kMostFloats = 256 * 1024;
  if (!a.transposed || b.transposed || a.matrices.rank() != 2 ||
      !(a.matrices->sums_by_axis || b.matrices->sums_by_axis))
    return 1;
  int64_t parts = 1;
  while (parts < kMostParts && b.rows() % (2 * parts) == 0 && b.rows() >= 2 * parts * kFewestRows &&
         a.rows() * b.columns() <= kMostFloats / (2 * parts))
    parts *= 2;
  return parts;
}

Expr product_of(const Factor& a, const Factor& b) {
  if (const int64_t parts = parts_of_sum(a, b); parts > 1) {
    const Expr left = reshape(a.matrices, {parts, b.rows() / parts, a.rows()});
    return sum(product_of({left, true}, {reshape(b.matrices, {parts, b.rows() / parts, b.columns()})}), {0});
  }
  const Shape leading = leading_axes(a.matrices);
  const PackedFactor layout{b.layout(), b.rows(), b.columns()};
  std::vector inputs{a.matrices, b.matrices};
  const bool packs = is_worth_packing_once(a, b);
  if (packs) inputs.push_back(packed(b.matrices, layout));
  return a.matrices.graph().add(std::make_shared<MatMul>(a, b, element_count(leading), packs ? layout.stride() : 0),
                                std::move(inputs), with_matrix(leading, a.rows(), b.columns()));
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
    const Factor first = factor_of(rows);
    return reshape(product_of(first, factor_of(b.rank() == 2 ? b : expand_dims(b, 1))), shape);
  }
  const Expr left = a.rank() == 1 ? expand_dims(a, 0) : a;
  Shape shape = broadcast_shapes(leading_axes(left), leading_axes(b));
  const Factor right = factor_of(broadcast_to(b, with_matrix(shape, depth, b.shape().back())));
  const Expr result = product_of(factor_of(broadcast_to(left, with_matrix(shape, Factor{left}.rows(), depth))), right);
  shape.push_back(b.shape().back());
  return a.rank() == 1 ? reshape(result, shape) : result;
}

}  // namespace tapdbg
