#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "tapdbg/kernels/kernels.h"

namespace tapdbg {

// Reading what another core wrote is cheap, but writing it again is not: each store waits until the reader's copy of
// its line is struck out, and no prefetch does that in advance. Storing one float of the line does. So a thread with
// arithmetic to do takes back, a few at a time, the lines that it will overwrite next. They keep their values.
class Reclaimer {
 public:
  // Takes of each tensor the share that [first, last) is of `whole`. No other thread may use that meanwhile.
  Reclaimer(std::span<const std::span<float>> tensors, int64_t first, int64_t last, int64_t whole)
      : tensors_(tensors), first_(first), last_(last), whole_(whole) {}

  // Sets the pace at which this many steps take everything.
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
    for (int64_t i = 0; i < count; i += kLineFloats) {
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
