#include "tapdbg/plan/memory_layout.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "tapdbg/plan/arena_layout.h"
#include "tapdbg/plan/sweeps.h"
#include "tapdbg/plan/threading.h"

namespace tapdbg {
namespace {

constexpr size_t kNoBlock = -1;

bool is_kept(const Schedule::Value& value) { return value.live_out || value.constant; }

bool needs_memory(const Schedule& schedule, const Schedule::Value& value) {
  const bool temporary =
      schedule.stages[value.stage].elementwise && !is_kept(value) && !value.measured && value.last_stage <= value.stage;
  return value.storage == nullptr && !temporary;
}

// A long product's factors are freed one stage late. Otherwise the next loop would write to their memory, which the
// product cannot prefetch for writing while it still reads it.
size_t last_stage_in_memory(const Schedule& schedule, const Schedule::Value& value) {
  const size_t last = std::max(value.stage, value.last_stage);
  if (const size_t sweep = schedule.stages[last].sweep; sweep != Schedule::kNoSweep)
    return schedule.sweeps[sweep].last - 1;
  const bool factor = is_long_product(*schedule.values[schedule.stages[last].values[0]].node->op);
  return std::min(last + (factor ? 1 : 0), schedule.stages.size() - 1);
}

// Whether a loop may compute a value in place of `old`, the previous stage's result, which is still in cache. The loop
// must be its last reader. A long product's result is excluded, so that the loop's output can be prefetched instead.
bool may_overwrite(const Schedule& schedule, size_t number, const Schedule::Value& old) {
  const Schedule::Value& value = schedule.values[number];
  return schedule.stages[value.stage].elementwise && !value.constant && !is_kept(old) &&
         old.last_stage == value.stage && old.last_reader <= number && old.node.size() == value.node.size() &&
         !is_long_product(*old.node->op);
}

// Each chunk is at another stage of a sweep. So memory passes only to a value of the same size, whose rows then lie
// where those did that the thread has just finished with.
struct SpareBlocks {
  void release_inputs(size_t number) {
    const Schedule::Value& value = schedule.values[number];
    for (size_t i = 0; i < value.inputs.size(); ++i)
      if (reads_whole(value, i, sweep)) held.insert(value.inputs[i]);
    for (const size_t input : value.inputs) {
      const Schedule::Value& old = schedule.values[input];
      if (old.last_reader == number && block_of[input] != kNoBlock && !is_kept(old) && !old.measured &&
          held.insert(input).second)
        by_size[bytes_of(old.node)].push_back(block_of[input]);
    }
  }

  size_t take(const Schedule::Value& value) {
    std::vector<size_t>& blocks = by_size[bytes_of(value.node)];
    if (blocks.empty() || is_kept(value)) return kNoBlock;  // A kept value would take the block out of the workspace.
    const size_t block = blocks.back();
    blocks.pop_back();
    return block;
  }

  const Schedule& schedule;
  const Schedule::Sweep& sweep;
  const std::vector<size_t>& block_of;
  std::unordered_set<size_t> held;  // Values that other rows may still need, or that were released already.
  std::unordered_map<size_t, std::vector<size_t>> by_size;
};

}  // namespace

MemoryLayout::MemoryLayout(const Schedule& schedule) {
  find_blocks(schedule);
  std::vector<std::pair<size_t, const Block*>> endings;
  for (const Block& block : blocks_)
    if (!block.kept) endings.emplace_back(last_stage_in_memory(schedule, schedule.values[block.last_value]), &block);
  std::ranges::sort(endings);
  ArenaLayout arena;
  auto ending = endings.begin();
  for (Block& block : blocks_) {
    for (; ending != endings.end() && ending->first < block.first_stage; ++ending)
      arena.release(ending->second->place, ending->second->bytes);
    block.place = block.kept ? keep(block.bytes) : arena.take(block.bytes);
  }
  workspace_size_ = arena.size();
}

// Makes a value the last tenant of a block, which may be a new one.
size_t MemoryLayout::settle(const Schedule& schedule, size_t value, size_t block) {
  const Schedule::Value& tenant = schedule.values[value];
  if (block == kNoBlock) {
    const size_t sweep = schedule.stages[tenant.stage].sweep;
    block = blocks_.size();
    blocks_.push_back({.bytes = bytes_of(tenant.node),
                       .first_stage = sweep == Schedule::kNoSweep ? tenant.stage : schedule.sweeps[sweep].first});
  }
  blocks_[block].last_value = value;
  blocks_[block].kept = is_kept(tenant);
  tenants_.push_back({value, block});
  return block;
}

void MemoryLayout::find_blocks(const Schedule& schedule) {
  std::vector<size_t> block_of(schedule.values.size(), kNoBlock);
  for (size_t stage = 0; stage < schedule.stages.size(); ++stage) {
    if (const size_t sweep = schedule.stages[stage].sweep; sweep != Schedule::kNoSweep) {
      if (stage == schedule.sweeps[sweep].first) find_blocks_in_sweep(schedule, schedule.sweeps[sweep], block_of);
      continue;
    }
    std::vector<size_t> previous = stage == 0 ? std::vector<size_t>() : schedule.stages[stage - 1].values;
    for (const size_t number : schedule.stages[stage].values) {
      if (!needs_memory(schedule, schedule.values[number])) continue;
      const auto old = std::ranges::find_if(previous, [&](size_t each) {
        return block_of[each] != kNoBlock && may_overwrite(schedule, number, schedule.values[each]);
      });
      block_of[number] = settle(schedule, number, old == previous.end() ? kNoBlock : block_of[*old]);
      if (old != previous.end()) previous.erase(old);
    }
  }
}

void MemoryLayout::find_blocks_in_sweep(const Schedule& schedule, const Schedule::Sweep& sweep,
                                        std::vector<size_t>& block_of) {
  SpareBlocks spare{schedule, sweep, block_of};
  for (size_t stage = sweep.first; stage < sweep.last; ++stage) {
    const bool works_in_place = schedule.stages[stage].elementwise;
    for (const size_t number : schedule.stages[stage].values) {
      const Schedule::Value& value = schedule.values[number];
      if (works_in_place) spare.release_inputs(number);
      if (needs_memory(schedule, value)) block_of[number] = settle(schedule, number, spare.take(value));
      if (!works_in_place) spare.release_inputs(number);
    }
  }
}

// A block is local if it is taken in a sweep, and nothing needs it after that.
int32_t MemoryLayout::local_row_bytes(const Schedule& schedule, const Block& block) {
  const size_t number = schedule.stages[block.first_stage].sweep;
  const Schedule::Value& last = schedule.values[block.last_value];
  if (number == Schedule::kNoSweep || block.kept || last.measured) return 0;
  const Schedule::Sweep& sweep = schedule.sweeps[number];
  return std::max(last.stage, last.last_stage) < sweep.last ? static_cast<int32_t>(block.bytes / sweep.rows) : 0;
}

size_t MemoryLayout::keep(size_t bytes) { return std::exchange(kept_size_, kept_size_ + Buffer::footprint(bytes)); }

void MemoryLayout::assign(Schedule& schedule, std::byte* kept, std::byte* workspace) const {
  for (const auto& [value, block] : tenants_) {
    schedule.values[value].storage = (blocks_[block].kept ? kept : workspace) + blocks_[block].place;
    schedule.values[value].local_row_bytes = local_row_bytes(schedule, blocks_[block]);
  }
}

}  // namespace tapdbg
