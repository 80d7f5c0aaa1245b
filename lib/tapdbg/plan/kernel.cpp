#include "tapdbg/plan/kernel.h"

#include <algorithm>
#include <atomic>

namespace tapdbg {
namespace {

// Threads share a sweep by its rows. If those are too few to share evenly, they share each kernel instead.
bool is_shared_evenly(const Kernel::Sweep& sweep, int threads) {
  return sweep.cycles == 0 || sweep.rows % threads == 0 || sweep.rows >= int64_t{8} * threads;
}

bool run_chunk(std::span<const Kernel> kernels, int64_t first, int64_t last, int64_t home) {
  bool finite = true;
  for (const Kernel& kernel : kernels) {
    const int64_t pieces = kernel.partition.pieces / kernels[0].sweep.rows;
    finite &= kernel.run(first * pieces, last * pieces, first - home);
  }
  return finite;
}

template <typename T>
void prefetch_bytes(std::span<T> range) {
  prefetch(reinterpret_cast<const float*>(range.data()), range.size_bytes() / sizeof(float));
}

// In a long plan, not even the descriptions of the kernels stay in cache.
void prefetch_descriptions(std::span<const Kernel> kernels) {
  constexpr size_t kAhead = 3;
  constexpr int64_t kFloatsOfOperation = 48;
  if (kernels.size() <= 2 * kAhead) return;
  prefetch_bytes(kernels.subspan(2 * kAhead, 1));
  const Kernel& kernel = kernels[kAhead];
  if (kernel.op == nullptr) return prefetch_bytes(kernel.loop.code());
  prefetch(reinterpret_cast<const float*>(kernel.op), kFloatsOfOperation);
  prefetch_bytes(std::span(kernel.inputs));
  prefetch_bytes(std::span(kernel.prefetched));
}

}  // namespace

void Kernel::move_local_values(Operands& operands, int64_t rows_back) const {
  thread_local std::vector<const void*> moved;
  moved.clear();
  for (const void* input : inputs)
    moved.push_back(static_cast<const std::byte*>(input) - rows_back * local_row_bytes[moved.size()]);
  operands.inputs = moved;
  operands.result = static_cast<std::byte*>(result) - rows_back * local_row_bytes.back();
}

void Kernel::run_prefetching(Operands operands) const {
  Prefetcher prefetcher(prefetch_mode, prefetched, operands.first, operands.last, partition.pieces,
                        op->multiply_adds());
  // A thread that is alone has no other to claim lines from.
  if (prefetch_mode == Prefetcher::Mode::fetch || operands.last - operands.first < partition.pieces)
    operands.prefetcher = &prefetcher;
  op->run(operands);
}

bool run_kernels(std::span<const Kernel> kernels, ThreadPool& pool) {
  std::atomic<bool> finite = true;
  constexpr size_t kLongPlan = 500;
  const bool is_long = kernels.size() >= kLongPlan;
  const auto note = [&](bool was_finite) {
    if (!was_finite) finite.store(false, std::memory_order_relaxed);
  };
  for (size_t done = 0; done < kernels.size();) {
    if (is_long) prefetch_descriptions(kernels.subspan(done));
    const Kernel& kernel = kernels[done];
    if (const Kernel::Sweep& sweep = kernel.sweep; sweep.kernels > 0 && is_shared_evenly(sweep, pool.threads())) {
      pool.share(sweep.rows, sweep.rows_at_once, sweep.cycles,
                 [&note, all = kernels.subspan(done, sweep.kernels)](int64_t first, int64_t last, int64_t home) {
                   note(run_chunk(all, first, last, home));
                 });
      done += sweep.kernels;
    } else {
      pool.split(kernel.partition.pieces, kernel.partition.grain, kernel.partition.cycles,
                 [&](int64_t first, int64_t last) { note(kernel.run(first, last)); });
      ++done;
    }
  }
  return finite.load(std::memory_order_relaxed);
}

}  // namespace tapdbg
