#pragma once

#include <span>

#include "tapdbg/plan/kernel.h"

namespace tapdbg {

// Decides whether threads share a plan's kernels at all, and if so what they reclaim and when. Returns whether they do.
bool arrange_sharing(std::span<Kernel> kernels);

// Whether an operation takes long enough to reclaim memory on the side.
bool is_long_product(const Op& op);

}  // namespace tapdbg
