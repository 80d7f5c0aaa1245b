#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace tapdbg {

// Of the finite values among some. All zeros if there are none.
struct Spread {
  double min = 0;
  double max = 0;
  double mean = 0;
  double variance = 0;
};

// Sums are taken around the first value, so that a large offset does not swamp the variance.
class SpreadMeter {
 public:
  void add(double value) {
    if (!std::isfinite(value)) return;
    if (count_++ == 0) first_ = spread_.min = spread_.max = value;
    spread_.min = std::min(spread_.min, value);
    spread_.max = std::max(spread_.max, value);
    sum_ += value - first_;
    squares_ += (value - first_) * (value - first_);
  }

  Spread spread() const {
    const double count = std::max<double>(1, static_cast<double>(count_));
    const double offset = sum_ / count;
    return {spread_.min, spread_.max, first_ + offset, std::max(0.0, squares_ / count - offset * offset)};
  }

 private:
  int64_t count_ = 0;
  double first_ = 0;
  double sum_ = 0;
  double squares_ = 0;
  Spread spread_;
};

}  // namespace tapdbg
