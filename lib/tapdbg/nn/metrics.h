#pragma once

#include <functional>
#include <string>

#include "tapdbg/config/setting.h"
#include "tapdbg/nn/step_graph.h"

namespace tapdbg {

struct Metric {
  std::string name;
  std::function<Expr(StepGraph&)> value;  // A scalar for the batch.
};

// An accuracy, a loss, or {"name": ..., "expr": ...}.
Metric read_metric(const Setting& setting);
std::string metric_schema();

// One of the two tensors that a loss or a metric compares. `where` starts the error if the step lacks it.
Expr compared_tensor(const StepGraph& step, const std::string& name, const std::string& where);

// Calls `build`, and starts with `where` any error that does not yet say where it is.
Expr placed_at(const std::string& where, const std::function<Expr()>& build);

}  // namespace tapdbg
