#include "tapdbg/kernels/factorizations.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

#include "tapdbg/kernels/scalar_math.h"

namespace tapdbg {
namespace {

constexpr int kMostSweeps = 60;  // Jacobi's method needs about ten.

std::span<double> row_of(DenseMatrix& a, int64_t row) {
  return std::span(a.values).subspan(row * a.columns, a.columns);
}
double dot_product(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

DenseMatrix identity_matrix(int64_t rows, int64_t columns) {
  DenseMatrix ones{rows, columns};
  for (int64_t i = 0; i < std::min(rows, columns); ++i) ones(i, i) = 1;
  return ones;
}

DenseMatrix transpose_of(const DenseMatrix& a) {
  DenseMatrix result{a.columns, a.rows};
  for (int64_t i = 0; i < a.rows; ++i)
    for (int64_t j = 0; j < a.columns; ++j) result(j, i) = a(i, j);
  return result;
}

struct Pivots {
  std::vector<double> rows;
  double sign = 1;
};

// Leaves both triangular factors in the square on the left.
Pivots eliminate(DenseMatrix& a) {
  Pivots pivots{std::vector<double>(a.rows)};
  std::iota(pivots.rows.begin(), pivots.rows.end(), 0.0);
  for (int64_t k = 0; k < a.rows; ++k) {
    int64_t best = k;
    for (int64_t i = k + 1; i < a.rows; ++i) best = std::abs(a(i, k)) > std::abs(a(best, k)) ? i : best;
    if (best != k) {
      std::ranges::swap_ranges(row_of(a, k), row_of(a, best));
      std::swap(pivots.rows[k], pivots.rows[best]);
      pivots.sign = -pivots.sign;
    }
    for (int64_t i = k + 1; i < a.rows && a(k, k) != 0; ++i) {
      const double factor = a(i, k) /= a(k, k);
      for (int64_t j = k + 1; j < a.columns; ++j) a(i, j) -= factor * a(k, j);
    }
  }
  return pivots;
}

// The determinant is fraction * 2^exponent, which cannot overflow.
struct ScaledDeterminant {
  explicit ScaledDeterminant(DenseMatrix a) : fraction(eliminate(a).sign) {
    for (int64_t i = 0; i < a.rows; ++i) {
      int more = 0;
      fraction = std::frexp(fraction * a(i, i), &more);
      exponent += more;
    }
  }
  double fraction;
  int exponent = 0;
};

// A turn in the plane of two rows.
struct Rotation {
  // The one that makes the symmetric matrix [[first, between], [between, second]] diagonal.
  Rotation(double first, double second, double between) {
    const double ratio = (second - first) / (2 * between);
    const double tangent = std::copysign(1.0, ratio) / (std::abs(ratio) + std::sqrt(1 + ratio * ratio));
    cosine = 1 / std::sqrt(1 + tangent * tangent);
    sine = tangent * cosine;
  }
  void turn(double& p, double& q) const {
    const double old = p;
    p = cosine * old - sine * q;
    q = sine * old + cosine * q;
  }
  void turn_rows(DenseMatrix& a, int64_t p, int64_t q) const {
    for (int64_t j = 0; j < a.columns; ++j) turn(a(p, j), a(q, j));
  }

  double cosine;
  double sine;
};

// Calls `improve(p, q)` for every pair of rows, until it changes none.
template <typename Improve>
void sweep_pairs(int64_t count, const Improve& improve) {
  bool changed = true;
  for (int sweep = 0; changed && sweep < kMostSweeps; ++sweep) {
    changed = false;
    for (int64_t p = 0; p < count; ++p)
      for (int64_t q = p + 1; q < count; ++q) changed = improve(p, q) || changed;
  }
}

std::vector<int64_t> rising_order(const std::vector<double>& values) {
  std::vector<int64_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return values[i]; });
  return order;
}

double sign_of_largest(std::span<const double> vector) {
  return std::copysign(1.0, *std::ranges::max_element(vector, {}, [](double value) { return std::abs(value); }));
}

}  // namespace

DenseMatrix solve_augmented(DenseMatrix both) {
  eliminate(both);
  const int64_t n = both.rows;
  DenseMatrix x{n, both.columns - n};
  for (int64_t i = n; i-- > 0;) {
    std::ranges::copy(row_of(both, i).subspan(n), row_of(x, i).begin());
    for (int64_t k = i + 1; k < n; ++k)
      for (int64_t j = 0; j < x.columns; ++j) x(i, j) -= both(i, k) * x(k, j);
    for (double& value : row_of(x, i)) value /= both(i, i);
  }
  return x;
}

DenseMatrix determinant_of(DenseMatrix a) {
  const ScaledDeterminant scaled(std::move(a));
  return {1, 1, {std::ldexp(scaled.fraction, scaled.exponent)}};
}

DenseMatrix determinant_sign_of(DenseMatrix a) {
  const double fraction = ScaledDeterminant(std::move(a)).fraction;
  return {1, 1, {fraction == 0 ? 0 : std::copysign(1.0, fraction)}};
}

DenseMatrix log_abs_determinant_of(DenseMatrix a) {
  const ScaledDeterminant scaled(std::move(a));
  if (scaled.fraction == 0) return {1, 1, {-HUGE_VAL}};
  return {1, 1, {(binary_log(std::abs(scaled.fraction)) + scaled.exponent) * std::numbers::ln2}};
}

DenseMatrix lu_with_rows(DenseMatrix a) {
  std::vector<double> values = eliminate(a).rows;
  values.insert(values.end(), a.values.begin(), a.values.end());
  return {a.rows + 1, a.columns, std::move(values)};
}

DenseMatrix cholesky_factor(DenseMatrix a) {
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      const double rest = a(i, j) - dot_product(row_of(a, i).first(j), row_of(a, j));
      a(i, j) = i == j ? std::sqrt(rest) : rest / a(j, j);
    }
    std::ranges::fill(row_of(a, i).subspan(i + 1), 0);
  }
  return a;
}

DenseMatrix householder_basis(DenseMatrix a) {
  a = transpose_of(a);  // So that a column lies together. Each turns into the normal of its mirror.
  const auto reflect = [&](int64_t k, std::span<double> column) {
    const std::span<const double> normal = row_of(a, k).subspan(k);
    const double squares = dot_product(normal, normal);
    const double scale = squares == 0 ? 0 : 2 * dot_product(normal, column.subspan(k)) / squares;
    for (size_t i = 0; i < normal.size(); ++i) column[k + i] -= scale * normal[i];
  };
  for (int64_t k = 0; k < a.rows; ++k) {
    const std::span<double> column = row_of(a, k).subspan(k);
    const bool aligned = dot_product(column.subspan(1), column.subspan(1)) == 0;
    column[0] = aligned ? 0 : column[0] + std::copysign(std::sqrt(dot_product(column, column)), column[0]);
    for (int64_t j = k + 1; j < a.rows; ++j) reflect(k, row_of(a, j));
  }
  DenseMatrix basis = identity_matrix(a.rows, a.columns);
  for (int64_t j = 0; j < a.rows; ++j)
    for (int64_t k = j + 1; k-- > 0;) reflect(k, row_of(basis, j));
  return transpose_of(basis);
}

DenseMatrix symmetric_eigenpairs(DenseMatrix a) {
  const int64_t n = a.rows;
  DenseMatrix vectors = identity_matrix(n, n);
  const double negligible = 1e-15 * std::sqrt(dot_product(a.values, a.values));
  sweep_pairs(n, [&](int64_t p, int64_t q) {
    if (std::abs(a(p, q)) <= negligible) return false;
    const Rotation rotation(a(p, p), a(q, q), a(p, q));
    rotation.turn_rows(a, p, q);
    for (int64_t i = 0; i < n; ++i) rotation.turn(a(i, p), a(i, q));
    rotation.turn_rows(vectors, p, q);
    return true;
  });
  std::vector<double> values(n);
  for (int64_t i = 0; i < n; ++i) values[i] = a(i, i);
  const std::vector<int64_t> order = rising_order(values);
  DenseMatrix result{n + 1, n};
  for (int64_t j = 0; j < n; ++j) {
    result(0, j) = values[order[j]];
    const double sign = sign_of_largest(row_of(vectors, order[j]));
    for (int64_t i = 0; i < n; ++i) result(1 + i, j) = sign * vectors(order[j], i);
  }
  return result;
}

// Turns the columns of `a` until they are orthogonal; their lengths are then the singular values.
DenseMatrix singular_triplets(DenseMatrix a) {
  const int64_t m = a.rows;
  const int64_t n = a.columns;
  a = transpose_of(a);
  DenseMatrix v = identity_matrix(n, n);
  const double negligible = 1e-30 * dot_product(a.values, a.values);
  const auto product = [&](int64_t p, int64_t q) { return dot_product(row_of(a, p), row_of(a, q)); };
  sweep_pairs(n, [&](int64_t p, int64_t q) {
    const double first = product(p, p);
    const double second = product(q, q);
    const double between = product(p, q);
    if (std::min(first, second) <= negligible || std::abs(between) <= 1e-13 * std::sqrt(first * second)) return false;
    const Rotation rotation(first, second, between);
    rotation.turn_rows(a, p, q);
    rotation.turn_rows(v, p, q);
    return true;
  });
  std::vector<double> keys(n);
  for (int64_t j = 0; j < n; ++j) keys[j] = -product(j, j);
  const std::vector<int64_t> order = rising_order(keys);
  DenseMatrix columns{m, n};
  DenseMatrix result{1 + m + n, n};
  for (int64_t j = 0; j < n; ++j) {
    result(0, j) = std::sqrt(-keys[order[j]]);
    const double sign = sign_of_largest(row_of(v, order[j]));
    for (int64_t i = 0; i < m; ++i) columns(i, j) = sign * a(order[j], i);
    for (int64_t i = 0; i < n; ++i) result(1 + m + i, j) = sign * v(order[j], i);
  }
  // Dividing by the lengths would fail where one is 0.
  const DenseMatrix u = householder_basis(columns);
  for (int64_t j = 0; j < n; ++j) {
    double along = 0;
    for (int64_t i = 0; i < m; ++i) along += u(i, j) * columns(i, j);
    for (int64_t i = 0; i < m; ++i) result(1 + i, j) = along < 0 ? -u(i, j) : u(i, j);
  }
  return result;
}

}  // namespace tapdbg
