#include "tapdbg/plan/threading.h"

#include <algorithm>
#include <functional>
#include <unordered_set>

namespace tapdbg {
namespace {

// Threads pass weights and activations between their caches at every step. Below this much work that costs about what
// it saves, and twice as much where the cores are on different chips.
constexpr int64_t kMinParallelCycles = 500'000;
// Threads synchronize after each parallel kernel. That costs more than a short kernel gains, unless long ones surround
// it: splitting it then keeps each row in the cache of the core that will use it next.
constexpr int64_t kCyclesOfShortKernel = 10'000;
constexpr int64_t kCyclesOfLongProduct = 100'000;
// For one product. More than this would leave the caches again before it is written.
constexpr int64_t kMaxPrefetchedFloats = 768 * 1024;

int64_t total_cycles(std::span<const Kernel> kernels) {
  int64_t cycles = 0;
  for (const Kernel& kernel : kernels) cycles += kernel.partition.cycles;
  return cycles;
}

bool is_parallel_product(const Kernel& kernel) { return kernel.partition.prefetches && kernel.is_parallel(); }

// Other threads may be reading some of it, writing it or prefetching it already. The memory of a later value may be
// cut from that of earlier ones, so the two need not start at the same place.
bool is_in_use(const Kernel& product, std::span<const float> tensor) {
  const auto overlaps = [&](const void* start, int64_t size) {
    const auto* const other = static_cast<const float*>(start);
    return std::less<>()(other, tensor.data() + tensor.size()) && std::less<>()(tensor.data(), other + size);
  };
  const Expr node = product.nodes[0];
  for (size_t i = 0; i < product.inputs.size(); ++i)
    if (overlaps(product.inputs[i], node->inputs[i].size())) return true;
  return overlaps(product.result, node.size()) || std::ranges::any_of(product.prefetched, [&](std::span<float> other) {
           return overlaps(other.data(), std::ssize(other));
         });
}

// A product's factors are read by every core, which makes overwriting them slow. So each is prefetched for writing by
// the last long product before the loop that overwrites it.
void assign_write_prefetches(std::span<Kernel> kernels) {
  std::unordered_set<const void*> factors;
  for (const Kernel& kernel : kernels)
    if (is_parallel_product(kernel)) factors.insert(kernel.inputs.begin(), kernel.inputs.end());
  Kernel* product = nullptr;
  int64_t room = 0;
  for (Kernel& kernel : kernels) {
    if (is_parallel_product(kernel) && is_long_product(*kernel.op)) {
      product = &kernel;
      room = kMaxPrefetchedFloats;
    }
    if (product == nullptr || !kernel.is_parallel()) continue;
    for (const std::span<float> tensor : kernel.stored) {
      if (std::ssize(tensor) > room || !factors.contains(tensor.data()) || is_in_use(*product, tensor)) continue;
      product->prefetched.push_back(tensor);
      product->prefetch_mode = Prefetcher::Mode::claim;
      room -= std::ssize(tensor);
    }
  }
}

}  // namespace

bool plan_threading(std::span<Kernel> kernels) {
  const int64_t cycles = total_cycles(kernels);
  for (size_t i = 0; cycles >= kMinParallelCycles && i < kernels.size(); ++i)
    kernels[i].sweep.cycles = total_cycles(kernels.subspan(i, kernels[i].sweep.kernels));
  if (cycles < kCyclesOfShortKernel * std::ranges::count_if(kernels, &Kernel::is_parallel)) {
    for (Kernel& kernel : kernels)
      if (kernel.partition.cycles < kCyclesOfShortKernel) kernel.partition.cycles = 0;
  }
  if (total_cycles(kernels) >= kMinParallelCycles) {
    assign_write_prefetches(kernels);
    return true;
  }
  for (Kernel& kernel : kernels) kernel.partition.cycles = 0;
  return std::ranges::any_of(kernels, [](const Kernel& kernel) { return kernel.sweep.cycles > 0; });
}

bool is_long_product(const Op& op) {
  const Partition partition = op.partition();
  return partition.prefetches && partition.cycles >= kCyclesOfLongProduct;
}

}  // namespace tapdbg
