#include "tapdbg/plan/fused_loop.h"

#include <algorithm>

#include "tapdbg/kernels/thread_pool.h"

namespace tapdbg {
namespace {

constexpr int64_t kBlock = 512;
constexpr int32_t kTemporaryFloats = kBlock + kWidestVector;
constexpr int64_t kWidestRepeatedRow = 2 * kBlock;
// A step needs at most one more temporary, and a repeated row takes the room of three.
static_assert((FusedLoop::kMaxSteps * (1 + 3 * 3) + 3) * kTemporaryFloats <= kScratchFloats);

}  // namespace

FusedLoop::Place FusedLoop::take_temporary() {
  if (released_.empty())
    return {Place::Kind::temporary, nullptr, std::exchange(scratch_used_, scratch_used_ + kTemporaryFloats)};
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
  step.work = active_kernels().map(map, scalars);
  steps_.push_back(std::move(step));
  cycles_per_vector_ += facts_of(map).cycles;
}

void FusedLoop::add_adam(const AdamOperands& operands, const Place& gradient, const Place& update) {
  steps_.push_back({operands, {gradient}, update});
  cycles_per_vector_ += 12;
}

void FusedLoop::add_bias(const Bias& bias, const Place& in, const Place& out) {
  steps_.push_back({bias, {in}, out});
  cycles_per_vector_ += 6;
}

FusedLoop::Place FusedLoop::add_broadcast(const Place& tensor, StridedLayout layout) {
  cycles_per_vector_ += 2;
  if (layout.strides == std::vector<int64_t>{0, 1} && layout.shape[1] <= kWidestRepeatedRow && count_ >= 16 * kBlock) {
    const int32_t offset = std::exchange(scratch_used_, scratch_used_ + 3 * kTemporaryFloats);
    const Place row{Place::Kind::repeated_row, tensor.data, offset, static_cast<int32_t>(layout.shape[1])};
    return repeated_rows_.emplace_back(row, std::move(layout)).first;
  }
  const Place out = take_temporary();
  steps_.push_back({std::move(layout), {tensor}, out});
  return out;
}

void FusedLoop::add_check(const Place& place) {
  steps_.push_back({Check(), {place}});
  cycles_per_vector_ += 1;
}

template <bool kRepeatsRows>
bool FusedLoop::run_block(int64_t first, int64_t count, int64_t rows_back, float* scratch) const {
  const auto at = [&](const Place& place) {
    if (kRepeatsRows && place.kind == Place::Kind::repeated_row) return scratch + place.offset + first % place.width;
    return (place.kind == Place::Kind::temporary ? scratch : place.data) +
           (place.kind == Place::Kind::tensor ? first - rows_back * place.width : place.offset);
  };
  bool finite = true;
  for (const auto& [work, operands, out] : steps_) {
    if (const auto* map = std::get_if<MapKernel>(&work)) {
      (*map)(at(operands[0]), at(operands[1]), at(operands[2]), at(out), count);
    } else if (const auto* adam = std::get_if<AdamOperands>(&work)) {
      active_kernels().adam(*adam, at(operands[0]), at(out), first, count);
    } else if (const auto* bias = std::get_if<Bias>(&work)) {
      active_kernels().add_bias(*bias, at(operands[0]), at(out), first, count);
    } else if (const auto* layout = std::get_if<StridedLayout>(&work)) {
      active_kernels().copy_strided(operands[0].data - rows_back * operands[0].width, *layout, first, count, at(out));
    } else if (!active_kernels().all_finite(at(operands[0]), count)) {
      finite = false;
    }
  }
  return finite;
}

bool FusedLoop::run(int64_t first, int64_t last, int64_t rows_back) const {
  float* scratch = thread_scratch();
  for (const auto& [row, layout] : repeated_rows_)
    active_kernels().copy_strided(row.data, layout, 0, row.width + kBlock, scratch + row.offset);
  bool finite = true;
  for (; first < last; first += kBlock) {
    const int64_t count = std::min(kBlock, last - first);
    finite &= repeated_rows_.empty() ? run_block<false>(first, count, rows_back, scratch)
                                     : run_block<true>(first, count, rows_back, scratch);
  }
  return finite;
}

}  // namespace tapdbg
