#pragma once

#include <cstdint>

namespace tapdbg {

// The version of the rules by which a run computes. New runs use the latest. A recording keeps its own, and so does a
// run that resumes or forks it. Every behaviour that is kept only for older recordings is a question here, so that
// its uses can be found.
struct Numerics {
  static constexpr int64_t kLatest = 2;

  int64_t version = kLatest;

  // Targets such as "$950" became class ids, and a header such as "0,1,2,0" became a row.
  bool misreads_prices_and_numbered_headers() const { return version < 2; }

  // A name for a value that had one already, such as a layer that changes nothing, had the other name's gradient.
  bool names_share_gradients() const { return version < 2; }
  // A label halfway between two classes took the weight of the higher one. Keras takes the even one.
  bool class_weight_rounds_half_up() const { return version < 2; }
  // In a[0, :, [0, 1]] the list's axis stayed in its place, and a[(0, 1)] meant a[[0, 1]]. Now both follow NumPy.
  bool indexes_each_axis_alone() const { return version < 2; }
  // axis=None meant the default axis in softmax, log_softmax and concatenate. Now it means all elements.
  bool ignores_axis_none() const { return version < 2; }
  // a // b was floor(a / b), which is one too large where the quotient rounds up to a whole number.
  bool floors_rounded_quotient() const { return version < 2; }
  // With crossed bounds, the function `clip` gave the lower one. NumPy gives the upper one.
  bool clip_prefers_lower_bound() const { return version < 2; }
};

}  // namespace tapdbg
