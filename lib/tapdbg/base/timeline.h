#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <tuple>
#include <utility>
#include <vector>

namespace tapdbg {

// Values over a run of steps. It keeps the extremes and where they were, so that no spike is averaged away.
struct Envelope {
  Envelope() = default;
  Envelope(int64_t step, double value) {
    if (std::isfinite(value)) {
      min = max = sum = value;
      min_step = max_step = step;
      finite = 1;
    } else {
      nonfinite_step = step;
    }
  }

  void merge(const Envelope& later) {
    if (later.min < min) std::tie(min, min_step) = std::tie(later.min, later.min_step);
    if (later.max > max) std::tie(max, max_step) = std::tie(later.max, later.max_step);
    sum += later.sum;
    finite += later.finite;
    if (nonfinite_step < 0) nonfinite_step = later.nonfinite_step;
  }

  double mean() const { return std::clamp(sum / static_cast<double>(finite), min, max); }  // If any was finite.

  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  double sum = 0;
  int64_t finite = 0;
  int64_t min_step = 0;
  int64_t max_step = 0;
  int64_t nonfinite_step = -1;  // The first one.
};

// Any number of samples in bounded memory: when the spans run out, neighbours merge. A Summary has merge(later).
template <typename Summary>
class Timeline {
 public:
  struct Span {
    int64_t first_step;
    int64_t last_step;
    Summary summary;
  };

  explicit Timeline(size_t most_spans) : most_spans_(most_spans) {}

  void add(int64_t step, const Summary& sample) {
    if (starts_span() && spans_.size() >= most_spans_) coarsen();
    if (starts_span()) {
      spans_.push_back({step, step, sample});
    } else {
      absorb(spans_.back(), step, sample);
    }
    ++samples_;
  }

  void limit_spans(size_t most) {
    while (spans_.size() > std::max<size_t>(most, 1)) coarsen();
  }

  const std::vector<Span>& spans() const { return spans_; }

 private:
  bool starts_span() const { return (samples_ & (samples_per_span_ - 1)) == 0; }

  // Halves the number of spans.
  void coarsen() {
    for (size_t i = 0; i < spans_.size(); i += 2) {
      if (i > 0) spans_[i / 2] = std::move(spans_[i]);
      if (i + 1 < spans_.size()) absorb(spans_[i / 2], spans_[i + 1].last_step, spans_[i + 1].summary);
    }
    spans_.erase(spans_.begin() + (spans_.size() + 1) / 2, spans_.end());
    samples_per_span_ *= 2;
  }

  static void absorb(Span& span, int64_t last_step, const Summary& later) {
    span.last_step = last_step;
    span.summary.merge(later);
  }

  size_t most_spans_;
  std::vector<Span> spans_;
  int64_t samples_ = 0;
  int64_t samples_per_span_ = 1;
};

}  // namespace tapdbg
