#pragma once

#include "tapdbg/nn/step_graph.h"
#include "tapdbg/nn/step_spec.h"

namespace tapdbg {

// Adds the statements of `spec` to a step that already has its inputs: x, the counters, and y_true if there is one.
// The spec must outlive the step.
void build_step(const StepSpec& spec, StepGraph& step);

}  // namespace tapdbg
