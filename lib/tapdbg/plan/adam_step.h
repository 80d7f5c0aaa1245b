#pragma once

#include <optional>
#include <span>

#include "tapdbg/kernels/kernels.h"
#include "tapdbg/plan/schedule.h"

namespace tapdbg {

// Adam's element-wise work has a kernel of its own, in which the cheap operations and the memory traffic overlap with
// the square root and the division. It rounds as they would one by one.
struct AdamStep {
  static constexpr size_t kValues = 7;

  AdamOperands operands;
  size_t gradient;  // Values.
  size_t update;
};

// Recognizes that work at the start of `values`, which are part of one stage and have been given their memory.
std::optional<AdamStep> match_adam_step(const Schedule& schedule, std::span<const size_t> values);

}  // namespace tapdbg
