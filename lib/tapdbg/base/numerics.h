#pragma once

#include <cstdint>

namespace tapdbg {

// The version of the rules by which a run computes. New runs use the latest. A recording keeps its own, and so does a
// run that resumes or forks it. Every behaviour that is kept only for older recordings is a question here, so that
// its uses can be found.
struct Numerics {
  static constexpr int64_t kLatest = 2;

  int64_t version = kLatest;

  // A label halfway between two classes took the weight of the higher one. Keras takes the even one.
  bool class_weight_rounds_half_up() const { return version < 2; }
};

}  // namespace tapdbg
