#include "tapdbg/plan/sharing.h"

#include <algorithm>
#include <unordered_set>

namespace tapdbg {
namespace {

// Threads pass weights and activations between their caches at every step. Below this much work that costs about what
// it saves, and twice as much where the cores are on different chips.
constexpr int64_t kCyclesWorthSharing = 500'000;
// Threads meet after each kernel that they share. A short one pays only among long ones, whose rows it leaves in place.
constexpr int64_t kCyclesOfShortKernel = 10'000;
constexpr int64_t kCyclesOfLongProduct = 100'000;
// By one product. More than this has mostly left the caches, and would only be fetched twice.
constexpr int64_t kMostFloatsReclaimed = 768 * 1024;

int64_t total_cycles(std::span<const Kernel> kernels) {
  int64_t cycles = 0;
  for (const Kernel& kernel : kernels) cycles += kernel.partition.cycles;
  return cycles;
}

bool is_shared_product(const Kernel& kernel) { return kernel.partition.reclaims && kernel.is_shared(); }

// Other threads may be reading it, writing it or reclaiming it already.
bool is_in_use(const Kernel& product, const float* tensor) {
  return tensor == product.result || std::ranges::count(product.inputs, tensor) > 0 ||
         std::ranges::any_of(product.reclaimed, [&](std::span<float> other) { return other.data() == tensor; });
}

// A product's factors are read by cores that did not write them. So the last long product before the loop that writes
// one reclaims it, if it has room.
void assign_reclaiming(std::span<Kernel> kernels) {
  std::unordered_set<const void*> factors;
  for (const Kernel& kernel : kernels)
    if (is_shared_product(kernel)) factors.insert(kernel.inputs.begin(), kernel.inputs.end());
  Kernel* product = nullptr;
  int64_t room = 0;
  for (Kernel& kernel : kernels) {
    if (is_shared_product(kernel) && is_long_product(*kernel.op)) {
      product = &kernel;
      room = kMostFloatsReclaimed;
    }
    if (product == nullptr || !kernel.is_shared()) continue;
    for (const std::span<float> tensor : kernel.stored) {
      if (std::ssize(tensor) > room || !factors.contains(tensor.data()) || is_in_use(*product, tensor.data())) continue;
      product->reclaimed.push_back(tensor);
      room -= std::ssize(tensor);
    }
  }
}

}  // namespace

bool arrange_sharing(std::span<Kernel> kernels) {
  if (total_cycles(kernels) < kCyclesOfShortKernel * std::ranges::count_if(kernels, &Kernel::is_shared)) {
    for (Kernel& kernel : kernels)
      if (kernel.partition.cycles < kCyclesOfShortKernel) kernel.partition.cycles = 0;
  }
  if (total_cycles(kernels) >= kCyclesWorthSharing) {
    assign_reclaiming(kernels);
    return true;
  }
  for (Kernel& kernel : kernels) kernel.partition.cycles = 0;
  return false;
}

bool is_long_product(const Op& op) {
  const Partition partition = op.partition();
  return partition.reclaims && partition.cycles >= kCyclesOfLongProduct;
}

}  // namespace tapdbg
