#pragma once

#include "tapdbg/graph/graph.h"

// Linear algebra on the last two axes. A matrix for which there is no result gives infinities or NaN.
namespace tapdbg {

// x such that a @ x = b. Both have the same leading axes.
Expr solve(Expr a, Expr b);
Expr determinant(Expr a);
Expr determinant_sign(Expr a);
Expr log_abs_determinant(Expr a);

// These two read only the lower triangle of a symmetric matrix.
Expr cholesky(Expr a);
struct Eigenpairs {
  Expr values;   // Rising.
  Expr vectors;  // As columns.
};
Eigenpairs eigh(Expr a);

// The Q of a QR decomposition, with as many columns as `a`, which may not be wider than tall.
Expr orthonormal_basis(Expr a);
// Orthonormal columns, with more added until they make a square.
Expr completed_basis(Expr columns);

// a = u @ diag(s) @ transpose(v), where s is falling and as long as the shorter side of `a`.
struct SingularValues {
  Expr u;
  Expr s;
  Expr v;
};
SingularValues svd(Expr a);

struct LuFactors {
  Expr factors;  // Both triangles in one matrix, without the lower one's diagonal of ones.
  Expr rows;     // Row i of their product is row rows[i] of `a`.
};
LuFactors lu_factor(Expr a);

}  // namespace tapdbg
