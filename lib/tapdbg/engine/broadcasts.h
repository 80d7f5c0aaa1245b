#pragma once

#include <string>
#include <vector>
#include "tapdbg/nn/step_graph.h"

namespace tapdbg {

// An expression that sets [n] against [n, 1]. That gives [n, n], which a loss then averages without complaint.
struct BatchBroadcast {
  std::string what_happens() const;
  std::string warning() const;  // That, with advice and the expression.

  Origin origin;
  int64_t batch_size;
};

std::vector<BatchBroadcast> find_batch_broadcasts(StepGraph& step);

}  // namespace tapdbg
