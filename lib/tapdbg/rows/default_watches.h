#pragma once

#include <string>
#include <vector>

#include "tapdbg/rows/sample_order.h"

namespace tapdbg {

// The names of a step's targets, predictions and losses for each sample, in that order. A script has no y_true and no
// y_pred, so its own names for them are found in the graph.
std::vector<std::string> default_row_watches(StepGraph& step, SampleOrder& order);

}  // namespace tapdbg
