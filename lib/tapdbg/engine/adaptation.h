#pragma once

#include <functional>
#include <memory>

#include "tapdbg/data/dataset.h"
#include "tapdbg/nn/step_graph.h"

namespace tapdbg {

class ThreadPool;

// Runs a step's adaptations in order, with one pass over `rows` for each. `build` makes the step for a batch size.
void adapt_to_rows(const StepGraph& step, Dataset& rows,
                   const std::function<std::unique_ptr<StepGraph>(int64_t)>& build, ThreadPool& pool);

}  // namespace tapdbg
