#include "tapdbg/watch/histogram.h"

#include <algorithm>
#include <cmath>

namespace tapdbg {

void count_in_bins(const TensorView& tensor, const Stats& stats, std::span<int64_t> bins) {
  std::fill(bins.begin(), bins.end(), 0);
  if (stats.finite == 0 || stats.min == stats.max) {
    bins[bins.size() / 2] = stats.finite;
    return;
  }
  const auto last = static_cast<int64_t>(bins.size()) - 1;
  const double scale = static_cast<double>(bins.size()) / (stats.max - stats.min);
  for (int64_t i = 0; i < tensor.size; ++i) {
    const double value = tensor.at(i);
    if (std::isfinite(value)) ++bins[std::clamp<int64_t>(static_cast<int64_t>((value - stats.min) * scale), 0, last)];
  }
}

}  // namespace tapdbg
