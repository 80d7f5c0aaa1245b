#pragma once

#include <optional>
#include <span>

#include "tapdbg/kernels/kernels.h"
#include "tapdbg/plan/schedule.h"

namespace tapdbg {

// Runs of element-wise operations that are common enough to have a kernel of their own, which rounds as they would one
// by one. Each is recognized at the start of `values`, which are part of one stage and have been given their memory.

// The cheap operations and the memory traffic overlap with the square root and the division.
struct AdamStep {
  AdamOperands operands;
  size_t length;  // How many of the values it computes.
  size_t gradient;
  size_t update;
};

std::optional<AdamStep> match_adam_step(const Schedule& schedule, std::span<const size_t> values);

// Adds a row to every row, and applies `relu` if that follows, with one store in place of three.
struct BiasStep {
  Bias bias;
  size_t length;
  size_t input;
};

std::optional<BiasStep> match_bias_step(const Schedule& schedule, std::span<const size_t> values);

}  // namespace tapdbg
