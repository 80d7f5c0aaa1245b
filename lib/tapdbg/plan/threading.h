#pragma once

#include <span>

#include "tapdbg/plan/kernel.h"

namespace tapdbg {

// Decides which kernels run on several threads, and what each product prefetches for writing. Returns whether any do.
bool plan_threading(std::span<Kernel> kernels);

// Whether an operation is a matrix product that runs long enough to hide a Prefetcher's work.
bool is_long_product(const Op& op);

}  // namespace tapdbg
