#pragma once

#include <cstdint>
#include <vector>

// Factorizations of one matrix of finite numbers, in float64. They are plain loops, because the order in which Eigen
// or LAPACK sums depends on the processor.
namespace tapdbg {

struct DenseMatrix {
  double& operator()(int64_t row, int64_t column) { return values[row * columns + column]; }
  double operator()(int64_t row, int64_t column) const { return values[row * columns + column]; }

  int64_t rows;
  int64_t columns;
  std::vector<double> values = std::vector<double>(rows * columns);
};

// By Gaussian elimination with partial pivoting.
DenseMatrix solve_augmented(DenseMatrix both);  // From [a, b] side by side, the x of a x = b.
DenseMatrix determinant_of(DenseMatrix a);      // Like the next two, it gives one number.
DenseMatrix determinant_sign_of(DenseMatrix a);
DenseMatrix log_abs_determinant_of(DenseMatrix a);
DenseMatrix lu_with_rows(DenseMatrix a);  // The order of the rows, above the factors.

DenseMatrix cholesky_factor(DenseMatrix a);
// The Q of a QR decomposition, with LAPACK's signs. `a` is no wider than tall.
DenseMatrix householder_basis(DenseMatrix a);

// By Jacobi's rotations. Of each eigenvector, and of each column of v, the largest element is positive.
DenseMatrix symmetric_eigenpairs(DenseMatrix a);  // The rising values, above the vectors as columns.
DenseMatrix singular_triplets(DenseMatrix a);     // The falling values, above u, above v. `a` is no wider than tall.

}  // namespace tapdbg
