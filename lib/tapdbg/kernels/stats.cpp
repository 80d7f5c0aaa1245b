#include "tapdbg/kernels/stats.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "tapdbg/kernels/kernels.h"
#include "tapdbg/kernels/thread_pool.h"

namespace tapdbg {
namespace {

// A large tensor is cut into parts by its size alone, and their sums are added in order.
Moments moments_of(std::span<const float> values, ThreadPool* pool) {
  constexpr int64_t kParts = 16;
  constexpr int64_t kSmallestCut = 16384;
  const Kernels& kernels = active_kernels();
  const int64_t count = std::ssize(values);
  if (count < kSmallestCut) return kernels.moments(values.data(), count);
  std::array<Moments, kParts> parts;
  const int64_t size = count / kParts / kWidestVector * kWidestVector;
  const auto measure = [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i)
      parts.at(i) = kernels.moments(values.data() + i * size, i + 1 < kParts ? size : count - i * size);
  };
  pool ? pool->split(kParts, 1, count / 2, measure) : measure(0, kParts);
  Moments whole = parts[0];
  for (const Moments& part : std::span(parts).subspan(1)) {
    whole = {whole.sum + part.sum, whole.squares + part.squares, std::min(whole.min, part.min),
             std::max(whole.max, part.max), whole.zeros + part.zeros};
  }
  return whole;
}

// Two plain passes, for whatever the single vector pass cannot do well.
Stats careful_stats(const TensorView& tensor) {
  Stats stats{.min = std::numeric_limits<double>::infinity(), .max = -std::numeric_limits<double>::infinity()};
  for (int64_t i = 0; i < tensor.size; ++i) {
    const double value = tensor.at(i) + 0.0;
    if (!std::isfinite(value)) {
      ++(std::isnan(value) ? stats.nan : stats.inf);
      continue;
    }
    ++stats.finite;
    stats.zeros += value == 0 ? 1 : 0;
    stats.min = std::min(stats.min, value);
    stats.max = std::max(stats.max, value);
    stats.mean += value;
    stats.norm += value * value;
  }
  if (stats.finite == 0) return {.nan = stats.nan, .inf = stats.inf};
  stats.mean /= static_cast<double>(stats.finite);
  stats.norm = std::sqrt(stats.norm);
  for (int64_t i = 0; i < tensor.size; ++i)
    if (const double value = tensor.at(i); std::isfinite(value))
      stats.std += (value - stats.mean) * (value - stats.mean);
  stats.std = std::sqrt(stats.std / static_cast<double>(stats.finite));
  return stats;
}

}  // namespace

Stats compute_stats(const TensorView& tensor, ThreadPool* pool) {
  if (tensor.dtype == DType::int64 || tensor.size == 0) return careful_stats(tensor);
  const Moments moments = moments_of(tensor.floats(), pool);
  const double mean = moments.sum / static_cast<double>(tensor.size);
  const bool constant = moments.min == moments.max;
  const double variance = constant ? 0 : moments.squares / static_cast<double>(tensor.size) - mean * mean;
  const bool cancelled = !constant && variance < 1e-7 * mean * mean;
  if (!std::isfinite(moments.squares) || cancelled) return careful_stats(tensor);
  // Adding 0 turns -0 into 0: instruction sets differ on which of the two is the smaller.
  return {.min = moments.min + 0.0,
          .max = moments.max + 0.0,
          .mean = mean,
          .std = std::sqrt(variance),
          .norm = std::sqrt(moments.squares),
          .finite = tensor.size,
          .zeros = moments.zeros};
}

}  // namespace tapdbg
