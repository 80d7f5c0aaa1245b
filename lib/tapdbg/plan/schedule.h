#pragma once

#include <cstddef>
#include <vector>

#include "tapdbg/plan/plan.h"

namespace tapdbg {

// The first half of compiling: which distinct values there are, and which stage computes each.
struct Schedule {
  static constexpr int kNoStage = -1;

  struct Value {
    Expr node;                   // The first node that has this value.
    std::vector<size_t> inputs;  // Values.
    void* storage = nullptr;     // Where it is, if not in the plan's own memory.
    bool constant = false;
    bool checked = false;
    bool measured = false;
    bool live_out = false;  // Its memory is never reused: it is an output, an update, or a constant that is read.
    int stage = kNoStage;
    int last_stage = kNoStage;  // The last that reads it,
    size_t last_reader = 0;     // and the last value within that stage that does.
  };

  // One operation, or a run of element-wise ones over the same number of elements.
  struct Stage {
    std::vector<size_t> values;
    bool elementwise = false;
    bool constant = false;
  };

  explicit Schedule(const PlanRequest& request);
  size_t value_of(Expr node) const { return value_by_node[node->id - first_node]; }

  std::vector<Value> values;  // Inputs come first.
  std::vector<Stage> stages;
  std::vector<size_t> value_by_node;  // By the id of a node, less `first_node`.
  size_t first_node = 0;
};

}  // namespace tapdbg
