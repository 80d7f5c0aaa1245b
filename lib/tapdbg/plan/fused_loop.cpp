#include "tapdbg/plan/fused_loop.h"

#include <algorithm>

#include "tapdbg/kernels/thread_pool.h"

namespace tapdbg {
namespace {

constexpr int64_t kBlock = 512;
constexpr int64_t kTemporaryFloats = kBlock + kWidestVector;
static_assert((FusedLoop::kMostSteps + 3) * kTemporaryFloats <= kScratchFloats);

// Rough, and used only to choose the number of threads.
int64_t cycles_per_vector(Map map) {
  if (map == Map::power || map == Map::modulo) return 400;
  if (map >= Map::exp && map <= Map::normal_cdf) return 16;
  return map == Map::sqrt || map == Map::divide ? 5 : 2;
}

}  // namespace

FusedLoop::Place FusedLoop::take_temporary() {
  if (released_.empty()) return {Place::Kind::temporary, nullptr, kTemporaryFloats * temporaries_++};
  const Place place = released_.back();
  released_.pop_back();
  return place;
}

void FusedLoop::release(const Place& place) {
  const auto is_this = [&](const Place& other) { return other.offset == place.offset; };
  if (place.kind == Place::Kind::temporary && std::ranges::none_of(released_, is_this)) released_.push_back(place);
}

void FusedLoop::add_map(Map map, std::span<const Place> operands, const Place& out) {
  Step step{.out = out};
  unsigned scalars = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    step.operands.at(i) = operands[i];
    if (operands[i].kind == Place::Kind::scalar) scalars |= 1U << i;
  }
  step.map = active_kernels().map(map, scalars);
  steps_.push_back(std::move(step));
  cycles_per_vector_ += cycles_per_vector(map);
}

void FusedLoop::add_adam(const AdamOperands& operands, const Place& gradient, const Place& update) {
  steps_.push_back({.operands = {gradient}, .out = update, .adam = operands});
  cycles_per_vector_ += 12;
}

void FusedLoop::add_bias(const Bias& bias, const Place& in, const Place& out) {
  steps_.push_back({.operands = {in}, .out = out, .bias = bias});
  cycles_per_vector_ += 6;
}

void FusedLoop::add_walk(const Place& tensor, Walk walk, const Place& out) {
  steps_.push_back({.operands = {tensor}, .out = out, .walk = std::move(walk)});
  cycles_per_vector_ += 2;
}

void FusedLoop::add_check(const Place& place) {
  steps_.push_back({.operands = {place}});
  cycles_per_vector_ += 1;
}

bool FusedLoop::run_block(int64_t first, int64_t count, float* scratch) const {
  const auto at = [&](const Place& place) {
    return (place.kind == Place::Kind::temporary ? scratch : place.data) +
           (place.kind == Place::Kind::tensor ? first : place.offset);
  };
  bool finite = true;
  for (const Step& step : steps_) {
    if (step.map != nullptr) {
      step.map(at(step.operands[0]), at(step.operands[1]), at(step.operands[2]), at(step.out), count);
    } else if (step.adam) {
      active_kernels().adam(*step.adam, at(step.operands[0]), at(step.out), first, count);
    } else if (step.bias) {
      active_kernels().add_bias(*step.bias, at(step.operands[0]), at(step.out), first, count);
    } else if (!step.walk.shape.empty()) {
      active_kernels().walk(step.operands[0].data, step.walk, first, count, at(step.out));
    } else if (!active_kernels().all_finite(at(step.operands[0]), count)) {
      finite = false;
    }
  }
  return finite;
}

bool FusedLoop::run(int64_t first, int64_t last) const {
  float* scratch = thread_scratch();
  bool finite = true;
  for (; first < last; first += kBlock) finite &= run_block(first, std::min(kBlock, last - first), scratch);
  return finite;
}

}  // namespace tapdbg
