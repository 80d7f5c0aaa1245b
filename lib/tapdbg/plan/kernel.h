#pragma once

#include <span>
#include <vector>

#include "tapdbg/graph/op.h"
#include "tapdbg/kernels/prefetcher.h"
#include "tapdbg/kernels/thread_pool.h"
#include "tapdbg/plan/fused_loop.h"

namespace tapdbg {

// What a plan runs at a time: one operation, or one loop.
struct Kernel {
  // Does a range of the pieces, with local values `rows_back` rows of the sweep before their place. Returns whether
  // all that was checked is finite.
  bool run(int64_t first, int64_t last, int64_t rows_back = 0) const {
    if (op == nullptr) return loop.run(first, last, rows_back);
    Operands operands{inputs, result, first, last};
    if (rows_back != 0) move_local_values(operands, rows_back);
    prefetched.empty() ? op->run(operands) : run_prefetching(operands);
    return true;
  }
  void move_local_values(Operands& operands, int64_t rows_back) const;
  void run_prefetching(Operands operands) const;

  bool is_parallel() const {
    return ThreadPool::is_worth_splitting(partition.pieces, partition.grain, partition.cycles);
  }

  const Op* op = nullptr;
  std::vector<const void*> inputs;
  void* result = nullptr;
  std::vector<int32_t> local_row_bytes;      // Of each input, and then of the result. See Schedule::Value.
  std::vector<std::span<float>> prefetched;  // Tensors that later kernels need.
  Prefetcher::Mode prefetch_mode = Prefetcher::Mode::fetch;

  FusedLoop loop{0};
  std::vector<std::span<float>> stored;  // Those of the loop's values that it writes to memory.

  // On the first kernel of a sweep. See Schedule::Sweep.
  struct Sweep {
    size_t kernels = 0;
    int64_t rows = 0;
    int64_t rows_at_once = 0;
    int64_t cycles = 0;
  };
  Sweep sweep;

  std::vector<Expr> nodes;
  Partition partition = op != nullptr ? op->partition() : loop.partition();
};

// Runs them in order. A sweep must be among them whole. Returns whether all that was checked is finite.
bool run_kernels(std::span<const Kernel> kernels, ThreadPool& pool);

}  // namespace tapdbg
