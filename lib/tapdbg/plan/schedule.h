#pragma once

#include <cstddef>
#include <vector>

#include "tapdbg/plan/plan.h"

namespace tapdbg {

// The first half of compiling: which distinct values there are, and which stage computes each.
struct Schedule {
  static constexpr int kNoStage = -1;
  static constexpr size_t kNoSweep = -1;

  struct Value {
    Expr node;                   // The first node that has this value.
    std::vector<size_t> inputs;  // Values.
    void* storage = nullptr;     // Where it is, if not in the plan's own memory.
    bool constant = false;
    bool checked = false;
    bool measured = false;
    bool is_update = false;
    bool live_out = false;  // Its memory is never reused: it is an output, an update, or a constant that is read.
    // A local value is made and used up within a sweep. A thread puts each of its chunks where it put the first, which
    // is still in cache. For such a value, this is the size of one of the sweep's rows, and else 0.
    int32_t local_row_bytes = 0;
    int stage = kNoStage;
    int last_stage = kNoStage;  // The last that reads it,
    size_t last_reader = 0;     // and the last value within that stage that does.
  };

  // One operation, or a run of element-wise ones over the same number of elements.
  struct Stage {
    std::vector<size_t> values;
    bool elementwise = false;
    bool constant = false;
    size_t sweep = kNoSweep;
  };

  // The stages [first, last), which all work row by row. A thread takes a chunk of its rows through all of them, so
  // that what one stage writes is in cache for the next, and no thread waits for another in between.
  struct Sweep {
    size_t first;
    size_t last;
    int64_t rows;
    int64_t rows_at_once;
  };

  explicit Schedule(const PlanRequest& request);
  size_t value_of(Expr node) const { return value_by_node[node->id - first_node]; }

  std::vector<Value> values;  // Inputs come first.
  std::vector<Stage> stages;
  std::vector<Sweep> sweeps;
  std::vector<size_t> value_by_node;  // By the id of a node, less `first_node`.
  size_t first_node = 0;
};

}  // namespace tapdbg
