#include "tapdbg/plan/memory_layout.h"

#include <algorithm>
#include <utility>

#include "tapdbg/plan/arena_layout.h"
#include "tapdbg/plan/threading.h"

namespace tapdbg {
namespace {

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

void MemoryLayout::find_blocks(const Schedule& schedule) {
  std::vector<Tenant> previous;  // Of the stage before.
  for (size_t stage = 0; stage < schedule.stages.size(); ++stage) {
    const size_t first = tenants_.size();
    for (const size_t number : schedule.stages[stage].values) {
      const Schedule::Value& value = schedule.values[number];
      if (!needs_memory(schedule, value)) continue;
      const auto old = std::ranges::find_if(
          previous, [&](const Tenant& each) { return may_overwrite(schedule, number, schedule.values[each.value]); });
      tenants_.push_back({number, old != previous.end() ? old->block : blocks_.size()});
      if (old != previous.end()) {
        previous.erase(old);
      } else {
        blocks_.push_back({.bytes = bytes_of(value.node), .first_stage = stage});
      }
      Block& block = blocks_[tenants_.back().block];
      block.last_value = number;
      block.kept = is_kept(value);
    }
    previous.assign(tenants_.begin() + first, tenants_.end());
  }
}

size_t MemoryLayout::keep(size_t bytes) { return std::exchange(kept_size_, kept_size_ + Buffer::footprint(bytes)); }

void MemoryLayout::assign(Schedule& schedule, std::byte* kept, std::byte* workspace) const {
  for (const auto& [value, block] : tenants_)
    schedule.values[value].storage = (blocks_[block].kept ? kept : workspace) + blocks_[block].place;
}

}  // namespace tapdbg
