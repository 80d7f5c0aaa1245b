#pragma once

#include <cstdint>
#include <span>

#include "tapdbg/base/tensor.h"
#include "tapdbg/kernels/stats.h"

namespace tapdbg {

// Counts the finite elements in equal bins from `stats.min` to `stats.max`. If those are equal, the middle bin takes
// them all, as in NumPy.
void count_in_bins(const TensorView& tensor, const Stats& stats, std::span<int64_t> bins);

}  // namespace tapdbg
