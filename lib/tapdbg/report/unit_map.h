#pragma once

#include <cstdint>
#include <vector>

#include "tapdbg/base/tensor.h"
#include "tapdbg/base/timeline.h"
#include "tapdbg/json/json_line.h"

namespace tapdbg {

// How alive each unit of a layer is over the steps of a run. Units are the last axis.
class UnitMap {
 public:
  static constexpr int64_t kMostUnits = 16384;

  explicit UnitMap(int64_t units);

  // Passes over a tensor of another width.
  void add(int64_t step, const TensorView& outputs);
  void limit_spans(size_t most) { activity_.limit_spans(most); }

  // For a layer that gives exact zeros, as ReLU does, `measure` is "active": the share of samples for which a unit was
  // not zero. For any other it is "spread": the range of a unit's outputs, as a share of `scale`. Each of `spans` has
  // its first and last step and a character for each unit, from '0' up to 63 above that. Only a true 0 is '0'.
  JsonLine json() const;

 private:
  struct Unit {
    float active = 0;
    float min = std::numeric_limits<float>::infinity();
    float max = -std::numeric_limits<float>::infinity();

    double spread() const { return max > min ? static_cast<double>(max) - min : 0; }
  };
  struct Activity {
    std::vector<Unit> units;
    double samples = 0;

    void merge(const Activity& later);
  };

  int64_t width_;
  Activity latest_;
  Timeline<Activity> activity_;
  bool has_zeros_ = false;
};

}  // namespace tapdbg
