#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace tapdbg {

// Hands out places in one block of memory. A step's tensors come in few sizes, so a place is first reused for its own
// size; the one freed last goes first, since it is the likeliest to be in cache. Once the block has outgrown the
// caches, free places are also joined and cut.
class ArenaLayout {
 public:
  size_t take(size_t bytes);
  void release(size_t place, size_t bytes);
  size_t size() const { return size_; }

 private:
  void add_gap(size_t place, size_t length);
  size_t remove_gap(size_t place);  // Returns its length.

  size_t size_ = 0;
  std::map<size_t, std::vector<size_t>> freed_;  // By length.
  std::map<size_t, size_t> gaps_;                // Lengths, by place. No two touch.
  std::set<std::pair<size_t, size_t>> gaps_by_length_;
};

}  // namespace tapdbg
