#include "tapdbg/graph/linalg.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/arrays.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/kernels/factorizations.h"

namespace tapdbg {
namespace {

int64_t row_count(Expr a) { return a.shape()[a.rank() - 2]; }
int64_t column_count(Expr a) { return a.shape().back(); }

// A function from one matrix to another, and the gradient for its argument.
struct MatrixRule {
  std::string_view name;
  DenseMatrix (*compute)(DenseMatrix);
  Expr (*gradient)(Expr a, Expr result, Expr upstream);
};

class MatrixFunction : public Op {
 public:
  MatrixFunction(const MatrixRule& rule, Expr a, int64_t result_size)
      : rule_(rule),
        rows_(row_count(a)),
        columns_(column_count(a)),
        count_(a.size() / (rows_ * columns_)),
        result_size_(result_size) {}

  std::string describe() const override { return std::string(rule_.name); }
  Attributes attributes() const override { return {rule_.name.begin(), rule_.name.end()}; }
  void run(const Operands& operands) const override {
    for (int64_t i = operands.first; i < operands.last; ++i) {
      const std::span in(operands.in(0) + i * rows_ * columns_, rows_ * columns_);
      float* const out = operands.out() + i * result_size_;
      if (std::ranges::all_of(in, [](float value) { return std::isfinite(value); })) {
        std::ranges::transform(rule_.compute({rows_, columns_, {in.begin(), in.end()}}).values, out,
                               [](double value) { return static_cast<float>(value); });
      } else {
        std::fill_n(out, result_size_, std::numeric_limits<float>::quiet_NaN());
      }
    }
  }
  Partition partition() const override { return {count_, 1, count_ * rows_ * columns_ * std::min(rows_, columns_)}; }
  bool passes_gradient(size_t) const override { return true; }
  Expr gradient(Expr node, Expr upstream, size_t) const override {
    if (rule_.gradient == nullptr) throw InputError("{} has no gradient; use stop_gradient on it", rule_.name);
    return rule_.gradient(node->inputs[0], node, upstream);
  }
  std::vector<int64_t> sources(Expr, int64_t element, size_t, const Values&) const override {
    return strided_range(element / result_size_ * rows_ * columns_, rows_ * columns_);
  }

 private:
  MatrixRule rule_;
  int64_t rows_;
  int64_t columns_;
  int64_t count_;
  int64_t result_size_;
};

void check_matrices(Expr a, bool square) {
  constexpr int64_t kLongestShortSide = 2048;  // The time grows with its cube.
  if (a.rank() < 2 || row_count(a) == 0 || column_count(a) == 0 || (square && row_count(a) != column_count(a)))
    throw InputError("found the shape {}, expected {}matrices", to_string(a.shape()), square ? "square " : "");
  if (std::min(row_count(a), column_count(a)) > kLongestShortSide)
    throw InputError("matrices of the shape {} are too large to factorize; the limit is {} rows or columns",
                     to_string(a.shape()), kLongestShortSide);
}

Expr apply_to_matrices(const MatrixRule& rule, Expr a, int64_t rows, int64_t columns) {
  Shape shape(a.shape().begin(), a.shape().end() - 2);
  shape.insert(shape.end(), {rows, columns});
  return a.graph().add(std::make_shared<MatrixFunction>(rule, a, rows * columns), {to_float(a)}, shape);
}

Expr transposed(Expr a) { return swapaxes(a, -1, -2); }
Expr transposed_times(Expr a, Expr b) { return matmul_transposed(a, true, b, false); }
Expr times_transposed(Expr a, Expr b) { return matmul_transposed(a, false, b, true); }
Expr identity_like(Expr a) { return eye(a.graph(), row_count(a), column_count(a)); }
Expr lower_part(Expr a, int64_t diagonal = 0) {
  return where(lower_triangle(a.graph(), row_count(a), column_count(a), diagonal), a, 0);
}
// The symmetric matrix with the lower triangle of `a`.
Expr mirrored(Expr a) {
  const Expr lower = lower_triangle(a.graph(), row_count(a), column_count(a));
  return where(lower, a, transposed(a));
}
Expr inverse_transposed(Expr a) {
  const Expr ones = broadcast_to(to_float(identity_like(a)), a.shape());
  return solve(transposed(a), ones);
}
Expr reciprocal_or_zero(Expr a) { return where(a, 1 / where(a, a, 1), 0); }
// For a row w: 1 / (w[j] - w[i]) at [i, j], and 0 where the two are equal.
Expr inverse_gaps(Expr row) { return reciprocal_or_zero(row - transposed(row)); }

// Its argument is [a, b] side by side.
Expr solve_gradient(Expr both, Expr x, Expr upstream) {
  const Expr for_b = solve(transposed(slice(both, -1, 0, row_count(both))), upstream);
  return concatenate({-times_transposed(for_b, x), for_b}, -1);
}

Expr determinant_gradient(Expr a, Expr result, Expr upstream) {
  const Expr scale = upstream * result;
  return scale * inverse_transposed(a);
}

// Murray (2016), "Differentiation of the Cholesky decomposition". Symmetric, as in TensorFlow.
Expr cholesky_gradient(Expr a, Expr factor, Expr upstream) {
  const Expr halves = 1 - 0.5 * identity_like(a);
  const Expr middle = lower_part(transposed_times(factor, upstream)) * halves;
  const Expr inverse = inverse_transposed(factor);
  const Expr whole = times_transposed(matmul(inverse, middle), inverse);
  return 0.5 * (whole + transposed(whole));
}

// The result is a row of values above the vectors.
Expr eigh_gradient(Expr a, Expr result, Expr upstream) {
  const int64_t n = row_count(a);
  const Expr vectors = slice(result, -2, 1, n);
  const Expr gaps = inverse_gaps(slice(result, -2, 0, 1));
  const Expr turning = gaps * transposed_times(vectors, slice(upstream, -2, 1, n));
  const Expr diagonal = identity_like(a);
  const Expr middle = where(diagonal, slice(upstream, -2, 0, 1), turning);
  return times_transposed(matmul(vectors, middle), vectors);
}

Expr basis_gradient(Expr a, Expr q, Expr upstream) {
  const Expr r = transposed_times(q, a);
  const Expr along = upstream - matmul(q, mirrored(transposed_times(upstream, q)));
  return transposed(solve(r, transposed(along)));
}

// Townsend (2016), "Differentiating the singular value decomposition". The result is a row of s above u and v, and
// `a` is no wider than tall.
Expr svd_gradient(Expr a, Expr result, Expr upstream) {
  const int64_t m = row_count(a);
  const int64_t n = column_count(a);
  const Expr s = slice(result, -2, 0, 1);
  const Expr u = slice(result, -2, 1, m);
  const Expr v = slice(result, -2, 1 + m, n);
  const Expr for_u = slice(upstream, -2, 1, m);
  const Expr within_u = transposed_times(u, for_u);
  const Expr within_v = transposed_times(v, slice(upstream, -2, 1 + m, n));
  const Expr left = (within_u - transposed(within_u)) * s;
  const Expr column = transposed(s);
  const Expr both = left + column * (within_v - transposed(within_v));
  const Expr turning = inverse_gaps(square(s)) * both;
  const Expr diagonal = identity_like(v);
  const Expr inside = matmul(u, where(diagonal, slice(upstream, -2, 0, 1), turning));
  const Expr beyond = for_u - matmul(u, within_u);
  return times_transposed(m == n ? inside : inside + beyond * reciprocal_or_zero(s), v);
}

Expr number_of_matrices(const MatrixRule& rule, Expr a) {
  check_matrices(a, true);
  return squeeze(apply_to_matrices(rule, a, 1, 1), {-2, -1});
}

}  // namespace

Expr solve(Expr a, Expr b) {
  check_matrices(a, true);
  if (b.rank() != a.rank() || !std::equal(a.shape().begin(), a.shape().end() - 1, b.shape().begin()))
    throw InputError("a system of the shape {} cannot be solved for the shape {}", to_string(a.shape()),
                     to_string(b.shape()));
  return apply_to_matrices({"solve", solve_augmented, solve_gradient}, concatenate({a, b}, -1), row_count(b),
                           column_count(b));
}

Expr determinant(Expr a) { return number_of_matrices({"det", determinant_of, determinant_gradient}, a); }

Expr determinant_sign(Expr a) {
  return stop_gradient(number_of_matrices({"sign of det", determinant_sign_of, nullptr}, a));
}

Expr log_abs_determinant(Expr a) {
  const auto gradient = [](Expr matrix, Expr, Expr upstream) { return upstream * inverse_transposed(matrix); };
  return number_of_matrices({"log of det", log_abs_determinant_of, gradient}, a);
}

Expr cholesky(Expr a) {
  check_matrices(a, true);
  return apply_to_matrices({"cholesky", cholesky_factor, cholesky_gradient}, a, row_count(a), row_count(a));
}

Eigenpairs eigh(Expr a) {
  check_matrices(a, true);
  const int64_t n = row_count(a);
  const Expr both = apply_to_matrices({"eigh", symmetric_eigenpairs, eigh_gradient}, mirrored(to_float(a)), n + 1, n);
  return {entry_at(both, -2, 0), slice(both, -2, 1, n)};
}

Expr orthonormal_basis(Expr a) {
  check_matrices(a, false);
  if (column_count(a) > row_count(a)) throw InputError("the shape {} has more columns than rows", to_string(a.shape()));
  return apply_to_matrices({"qr", householder_basis, basis_gradient}, a, row_count(a), column_count(a));
}

Expr completed_basis(Expr columns) {
  check_matrices(columns, false);
  const int64_t given = column_count(columns);
  const int64_t n = row_count(columns);
  if (given >= n) return columns;
  const Expr square = pad(columns, -1, 0, n - given);
  check_matrices(square, true);
  const Expr whole = apply_to_matrices({"a full basis", householder_basis, nullptr}, square, n, n);
  return concatenate({columns, slice(whole, -1, given, n - given)}, -1);
}

SingularValues svd(Expr a) {
  check_matrices(a, false);
  const int64_t m = row_count(a);
  const int64_t n = column_count(a);
  if (m < n) {
    const auto [u, s, v] = svd(transposed(a));
    return {v, s, u};
  }
  const Expr all = apply_to_matrices({"svd", singular_triplets, svd_gradient}, a, 1 + m + n, n);
  return {slice(all, -2, 1, m), entry_at(all, -2, 0), slice(all, -2, 1 + m, n)};
}

LuFactors lu_factor(Expr a) {
  check_matrices(a, true);
  const int64_t n = row_count(a);
  const Expr both = apply_to_matrices({"lu_factor", lu_with_rows, nullptr}, a, n + 1, n);
  return {slice(both, -2, 1, n), entry_at(both, -2, 0)};
}

}  // namespace tapdbg
