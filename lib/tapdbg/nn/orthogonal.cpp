// Eigen's sums would otherwise follow the vector width.
#define EIGEN_DONT_VECTORIZE

#include <Eigen/Core>

#include "tapdbg/base/error.h"
#include "tapdbg/nn/initializers.h"

namespace tapdbg {

// Gram and Schmidt's method, in float64 and one column at a time: Eigen's own QR works in blocks that follow the
// processor's cache sizes, and so do its last bits.
void orthogonalize(Tensor& matrix, double gain) {
  const Shape& whole = matrix.shape();
  if (whole.size() < 2)
    throw InputError("an orthogonal initializer needs a matrix, not the shape {}", to_string(whole));
  const Shape shape{element_count(std::span(whole).first(whole.size() - 1)), whole.back()};
  Eigen::Map<Eigen::MatrixXf> transposed(matrix.floats().data(), shape[1], shape[0]);
  const bool wide = shape[0] < shape[1];
  Eigen::MatrixXd basis = transposed.cast<double>();
  if (!wide) basis = transposed.transpose().cast<double>();
  for (Eigen::Index i = 0; i < basis.cols(); ++i) {
    for (Eigen::Index earlier = 0; earlier < i; ++earlier)
      basis.col(i) -= basis.col(earlier).dot(basis.col(i)) * basis.col(earlier);
    basis.col(i).normalize();
  }
  basis *= gain;
  if (wide) {
    transposed = basis.cast<float>();
  } else {
    transposed = basis.transpose().cast<float>();
  }
}

}  // namespace tapdbg
