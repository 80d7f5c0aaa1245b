#pragma once

#include <functional>
#include <memory>

#include "tapdbg/data/dataset.h"
#include "tapdbg/nn/step_graph.h"

namespace tapdbg {

class ThreadPool;

// Carries out a step's fits, in order, with one pass over `rows` for each. `build` makes the step for a batch size.
void fit_to_rows(const StepGraph& step, Dataset& rows, const std::function<std::unique_ptr<StepGraph>(int64_t)>& build,
                 ThreadPool& pool);

}  // namespace tapdbg
