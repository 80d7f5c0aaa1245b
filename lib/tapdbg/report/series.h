#pragma once

#include <cstdint>
#include <string>

#include "tapdbg/base/timeline.h"
#include "tapdbg/kernels/stats.h"

namespace tapdbg {

// One line on a chart: a number, or the range of a tensor's elements, over the steps of a run.
class Series {
 public:
  static constexpr size_t kMostSpans = 1024;

  void add_number(int64_t step, double value, bool nonfinite = false);
  void add_elements(int64_t step, const Stats& stats);

  void limit_spans(size_t most) { samples_.limit_spans(most); }
  // A list for each span: first step, last step, step of a non-finite value or null; then if any value was finite,
  // mean, min, step of min, max, step of max; then for elements, deviation and share of zeros.
  std::string json() const;

 private:
  struct Sample {
    Envelope values;
    double deviations = 0;  // Sums, over `values.finite` steps.
    double zeros = 0;

    void merge(const Sample& later) {
      values.merge(later.values);
      deviations += later.deviations;
      zeros += later.zeros;
    }
  };

  Timeline<Sample> samples_{kMostSpans};
  bool of_elements_ = false;
};

}  // namespace tapdbg
