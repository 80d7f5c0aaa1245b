#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "tapdbg/kernels/kernels.h"

namespace tapdbg {

// Prefetches cache lines for writing. A store to a line that another core has read stalls until that core's copy is
// invalidated, and no prefetch instruction does that ahead of time. Storing a float of the line back unchanged does. So
// between the tiles of a matrix product, a thread does this for a few of the lines that it will overwrite next. A
// thread that works alone has no other to take them from, and only fetches them.
class WritePrefetcher {
 public:
  // Covers the fraction [first / whole, last / whole) of each tensor. No other thread may use that part meanwhile.
  WritePrefetcher(std::span<const std::span<float>> tensors, int64_t first, int64_t last, int64_t whole)
      : tensors_(tensors), first_(first), last_(last), whole_(whole) {}

  // Sets the pace, so that this many calls of step() cover everything.
  void spread_over(int64_t steps) {
    int64_t floats = 0;
    for (const std::span<float> tensor : tensors_) floats += std::ssize(share_of(tensor));
    floats_per_step_ = (floats / kLineFloats / std::max<int64_t>(1, steps - std::ssize(tensors_)) + 1) * kLineFloats;
  }

  void step() {
    for (; rest_.empty(); tensors_ = tensors_.subspan(1)) {
      if (tensors_.empty()) return;
      rest_ = share_of(tensors_.front());
    }
    float* const lines = rest_.data();
    const int64_t count = std::min(floats_per_step_, std::ssize(rest_));
    const bool alone = last_ - first_ == whole_;
    if (alone) prefetch(lines, count);
    for (int64_t i = 0; i < count && !alone; i += kLineFloats) {
      *static_cast<volatile float*>(lines + i) = lines[i];
      prefetch(lines + count + i);
    }
    rest_ = rest_.subspan(count);
  }

 private:
  std::span<float> share_of(std::span<float> tensor) const {
    const auto boundary = [&](int64_t part) { return std::ssize(tensor) / kLineFloats * part / whole_ * kLineFloats; };
    return tensor.first(boundary(last_)).subspan(boundary(first_));
  }

  std::span<const std::span<float>> tensors_;  // Those not yet begun,
  std::span<float> rest_;                      // and what is left of the one before them.
  int64_t first_;
  int64_t last_;
  int64_t whole_;
  int64_t floats_per_step_ = kLineFloats;
};

}  // namespace tapdbg
