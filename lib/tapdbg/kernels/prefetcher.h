#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "tapdbg/kernels/kernels.h"

namespace tapdbg {

// A product leaves memory idle, and the loops after it would wait for memory. So between its tiles, a thread asks for a
// few of the cache lines that it will need next.
class Prefetcher {
 public:
  // A store to a line that another core has read stalls until that core's copy is invalidated, and no prefetch
  // instruction does that ahead of time. Storing a float of the line back unchanged does, and so claims it.
  enum class Mode : uint8_t { fetch, claim };

  // Covers the fraction [first / whole, last / whole) of each tensor, in the course of that fraction of a product's
  // multiply-adds. No other thread may use what it claims meanwhile.
  Prefetcher(Mode mode, std::span<const std::span<float>> tensors, int64_t first, int64_t last, int64_t whole,
             double multiply_adds)
      : mode_(mode), tensors_(tensors), first_(first), last_(last), whole_(whole) {
    constexpr double kShareOfProduct = 0.9;  // The last lines need time to arrive.
    int64_t lines = 1;
    for (const std::span<float> tensor : tensors) lines += std::ssize(tensor) / kLineFloats;
    work_per_line_ = static_cast<int64_t>(kShareOfProduct * multiply_adds / static_cast<double>(lines));
  }

  [[gnu::always_inline]] void advance(int64_t multiply_adds) {
    constexpr int64_t kClaimsAhead = 8 * kLineFloats;
    for (work_ += multiply_adds; work_ > 0; work_ -= work_per_line_, line_ += kLineFloats) {
      while (line_ == end_)
        if (!begin_tensor()) return;
      if (mode_ == Mode::claim) {
        *static_cast<volatile float*>(line_) = *line_;
        prefetch(line_ + kClaimsAhead);
      } else {
        prefetch<Cache::second>(line_);
      }
    }
  }

 private:
  bool begin_tensor() {
    if (tensors_.empty()) return false;
    const std::span<float> tensor = tensors_.front();
    const auto boundary = [&](int64_t part) { return std::ssize(tensor) / kLineFloats * part / whole_ * kLineFloats; };
    line_ = tensor.data() + boundary(first_);
    end_ = tensor.data() + boundary(last_);
    tensors_ = tensors_.subspan(1);
    return true;
  }

  Mode mode_;
  std::span<const std::span<float>> tensors_;  // Those not yet begun,
  float* line_ = nullptr;                      // and what is left of the one before them.
  float* end_ = nullptr;
  int64_t first_;
  int64_t last_;
  int64_t whole_;
  int64_t work_per_line_;
  int64_t work_ = 0;  // Done, and not yet answered with lines.
};

}  // namespace tapdbg
