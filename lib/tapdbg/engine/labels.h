#pragma once

#include "tapdbg/data/data.h"
#include "tapdbg/nn/step_graph.h"

namespace tapdbg {

// Refuses a label that the step's loss or output layer cannot take, with its place in the files.
void check_labels(const StepGraph& step, const Data& data);

}  // namespace tapdbg
