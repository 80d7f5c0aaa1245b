#include "tapdbg/plan/lookahead.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "tapdbg/plan/sweeps.h"

namespace tapdbg {
namespace {

// All sizes count floats.
constexpr int64_t kSmallTensor = 16 * 1024;
constexpr int64_t kSecondCache = 128 * 1024;
constexpr int64_t kLastCacheShare = 1024 * 1024;

bool is_small_update(const Schedule& schedule, const Schedule::Stage& stage) {
  return std::ranges::all_of(stage.values, [&](size_t number) {
    const Expr node = schedule.values[number].node;
    return node->origin->pass == Pass::update && node.size() <= kSmallTensor && node->op->is_constant();
  });
}

// The products of a sweep, and how many more floats each can fetch behind its arithmetic.
class Fetchers {
 public:
  Fetchers(const Schedule::Sweep& sweep, std::span<Kernel> kernels) : sweep_(sweep) {
    constexpr double kMultiplyAddsPerFloat = 8;
    for (Kernel& kernel : kernels)
      if (kernel.op != nullptr && kernel.op->multiply_adds() > 0)
        products_.emplace_back(&kernel, kernel.op->multiply_adds() / kMultiplyAddsPerFloat);
  }

  void pass_product() { ++passed_; }

  // The latest product that has room takes a tensor. Before the first come those of the chunk before, if there is one.
  void assign(float* tensor, int64_t size) {
    constexpr int64_t kFurthestBack = 3;  // Or the lines would have left the cache again.
    constexpr int64_t kSeveralChunks = 4;
    const int64_t count = std::ssize(products_);
    const int64_t earliest = sweep_.rows >= kSeveralChunks * sweep_.rows_at_once ? passed_ - count : 0;
    for (int64_t i = passed_ - 1; i >= std::max(earliest, passed_ - kFurthestBack); --i) {
      auto& [kernel, room] = products_[(i + count) % count];
      if (room < static_cast<double>(size)) continue;
      room -= static_cast<double>(size);
      // What lies past the tensor's end does no harm to fetch.
      kernel->prefetched.emplace_back(tensor + (i < 0 ? size / sweep_.rows * sweep_.rows_at_once : 0), size);
      return;
    }
  }

 private:
  const Schedule::Sweep& sweep_;
  std::vector<std::pair<Kernel*, double>> products_;
  int64_t passed_ = 0;
};

}  // namespace

bool update_early(Schedule& schedule) {
  int64_t updated = 0;
  for (const Schedule::Value& value : schedule.values)
    if (value.is_update && value.node.size() <= kSmallTensor) updated += value.node.size();
  if (updated < kSecondCache) return false;
  // A stage's turn is the number of the stage that it follows. An update reads what it replaces, so it comes after
  // whatever else reads its variables.
  std::vector<std::pair<int, size_t>> turns;
  std::vector<int> made(schedule.values.size(), Schedule::kNoStage);
  std::vector<int> used = made;
  for (const Schedule::Stage& stage : schedule.stages) {
    const bool moves = is_small_update(schedule, stage);
    int turn = moves ? Schedule::kNoStage : static_cast<int>(turns.size());
    const auto for_each_input = [&](const auto& visit) {
      for (const size_t number : stage.values) std::ranges::for_each(schedule.values[number].inputs, visit);
    };
    for_each_input([&](size_t input) {
      const Schedule::Value& value = schedule.values[input];
      turn = std::max(turn, value.stage == Schedule::kNoStage && !value.constant ? used[input] : made[input]);
    });
    for_each_input([&](size_t input) { used[input] = std::max(used[input], turn); });
    for (const size_t number : stage.values) made[number] = turn;
    turns.emplace_back(turn, turns.size());
  }
  std::ranges::sort(turns);
  std::vector<Schedule::Stage> stages = std::exchange(schedule.stages, {});
  for (const auto& [turn, stage] : turns) schedule.stages.push_back(std::move(stages[stage]));
  return true;
}

void assign_lookahead(const Schedule& schedule, std::span<const size_t> kernels_up_to, std::span<Kernel> kernels) {
  std::unordered_map<const void*, int64_t> last_used;  // On a clock that counts the floats that are touched.
  int64_t clock = 0;
  int64_t distinct = 0;
  std::vector<std::pair<Kernel*, std::span<float>>> wanted;
  Kernel* product = nullptr;
  const auto touch = [&](size_t number) {
    const Schedule::Value& value = schedule.values[number];
    if (value.storage == nullptr) return;
    const int64_t size = value.node.size();
    const auto [entry, is_new] = last_used.try_emplace(value.storage, -kSecondCache);
    if (is_new && size <= kSmallTensor) distinct += size;
    if (product != nullptr && size <= kSmallTensor && clock - entry->second >= kSecondCache)
      wanted.emplace_back(product, std::span(static_cast<float*>(value.storage), size));
    entry->second = clock += size;
  };
  for (size_t stage = 0; stage < schedule.stages.size(); ++stage) {
    if (schedule.stages[stage].constant) continue;
    for (const size_t number : schedule.stages[stage].values) {
      std::ranges::for_each(schedule.values[number].inputs, touch);
      touch(number);
    }
    Kernel& kernel = kernels[kernels_up_to[stage] - 1];
    if (schedule.stages[stage].sweep != Schedule::kNoSweep || kernel.is_parallel()) {
      product = nullptr;
    } else if (kernel.partition.prefetches) {
      product = &kernel;
    }
  }
  if (distinct < kLastCacheShare) return;
  for (const auto& [kernel, tensor] : wanted) kernel->prefetched.push_back(tensor);
}

void assign_lookahead(const Schedule& schedule, const Schedule::Sweep& sweep, std::span<Kernel> kernels) {
  Fetchers fetchers(sweep, kernels);
  std::unordered_set<const void*> touched;
  const auto touch = [&](const Schedule::Value& value) {
    if (value.storage != nullptr && value.local_row_bytes == 0 && touched.insert(value.storage).second)
      fetchers.assign(static_cast<float*>(value.storage), value.node.size());
  };
  for (size_t stage = sweep.first; stage < sweep.last; ++stage) {
    for (const size_t number : schedule.stages[stage].values) {
      const Schedule::Value& value = schedule.values[number];
      for (size_t i = 0; i < value.inputs.size(); ++i)
        if (!reads_whole(value, i, sweep)) touch(schedule.values[value.inputs[i]]);
      touch(value);
      if (value.node->op->multiply_adds() > 0) fetchers.pass_product();
    }
  }
}

}  // namespace tapdbg
