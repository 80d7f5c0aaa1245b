#pragma once

#include <cstddef>
#include <vector>

#include "tapdbg/plan/schedule.h"

namespace tapdbg {

// Where the values of a schedule go that have no memory yet. Those that outlast a run are kept by the plan. The others
// take turns in a workspace, or never leave their fused loop and need no memory at all.
class MemoryLayout {
 public:
  explicit MemoryLayout(const Schedule& schedule);

  // One more place among the kept values.
  size_t keep(size_t bytes);
  size_t kept_size() const { return kept_size_; }
  size_t workspace_size() const { return workspace_size_; }
  // Sets the `storage` and `local_row_bytes` of each value.
  void assign(Schedule& schedule, std::byte* kept, std::byte* workspace) const;

 private:
  // The memory of a value, and of those that are computed in its place.
  struct Block {
    size_t bytes = 0;
    size_t last_value = 0;
    size_t first_stage = 0;
    bool kept = false;
    size_t place = 0;
  };
  struct Tenant {
    size_t value;
    size_t block;
  };

  void find_blocks(const Schedule& schedule);
  void find_blocks_in_sweep(const Schedule& schedule, const Schedule::Sweep& sweep, std::vector<size_t>& block_of);
  static int32_t local_row_bytes(const Schedule& schedule, const Block& block);
  size_t settle(const Schedule& schedule, size_t value, size_t block);

  std::vector<Block> blocks_;  // In order of their first stages.
  std::vector<Tenant> tenants_;
  size_t kept_size_ = 0;
  size_t workspace_size_ = 0;
};

inline size_t bytes_of(Expr node) { return node.size() * element_size(node.dtype()); }

}  // namespace tapdbg
