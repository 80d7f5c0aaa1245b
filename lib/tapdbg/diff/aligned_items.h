#pragma once

#include <vector>

#include "tapdbg/diff/aligned_step.h"

namespace tapdbg {

// What to compare in two aligned programs, in the order of execution. The rest goes to `comparison`: what was paired
// with what, where each item stands in either program, and what one side lacks, as a difference at that moment.
// An item's order within a step is 2 * its position + 1.
std::vector<AlignedItem> list_aligned_items(const align::Alignment& alignment, const Moment& first,
                                            Comparison& comparison);

}  // namespace tapdbg
