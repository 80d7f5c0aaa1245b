#pragma once

#include <span>

#include "tapdbg/plan/kernel.h"
#include "tapdbg/plan/schedule.h"

// The many small tensors of a deep, narrow network do not fit the caches together, and each is too short for the
// processor to see it coming. So are the chunks of a sweep. These keep such steps from waiting for memory.
namespace tapdbg {

// Moves each small update to where its gradient and its weights have just been used. Returns whether the stages
// have changed places.
bool update_early(Schedule& schedule);

// Lets each product that runs on one thread prefetch what is needed from there to the end of the next one.
// `kernels_up_to` counts the kernels up to and including each stage's own.
void assign_lookahead(const Schedule& schedule, std::span<const size_t> kernels_up_to, std::span<Kernel> kernels);

// Lets each product of a sweep prefetch the rows that the chunk touches for the first time soon after.
void assign_lookahead(const Schedule& schedule, const Schedule::Sweep& sweep, std::span<Kernel> kernels);

}  // namespace tapdbg
