#pragma once

#include <span>
#include <string>
#include <vector>

#include "tapdbg/align/alignment.h"

namespace tapdbg {

// A config's optimizers as JSON, to show beside an update.
std::string optimizers_text(const Config& config);

// Keras and PyTorch update a few things otherwise, whatever their options. No port can help those, so they are no
// difference; but they are real, so each is told once if it is seen to act.
class Conventions {
 public:
  explicit Conventions(const align::Alignment& alignment);

  // Moves each element of `b`, a weight's update in B, onto A's if a convention explains the gap.
  void excuse(size_t weight, std::span<const float> gradient, std::span<const float> a, std::span<float> b);

 private:
  void note_summands(size_t side) const;

  const align::Alignment& alignment_;
  bool are_unlike_ = false;  // One side has PyTorch's optimizer and the other Keras's.
  bool squares_parts_ = false;
  double adam_epsilon_ = 0;  // If both have the same, the most that Keras's may amount to.
  std::vector<std::string> told_;
};

}  // namespace tapdbg
