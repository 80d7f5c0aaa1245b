#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "tapdbg/base/buffer.h"

namespace tapdbg {

// Hands out places in one block of memory. A step's tensors come in few sizes, so a place is reused only for its own
// size; the one freed last goes first, since it is the likeliest to be in cache.
class ArenaLayout {
 public:
  size_t take(size_t bytes, bool may_reuse) {
    std::vector<size_t>& places = free_[Buffer::footprint(bytes)];
    if (!may_reuse || places.empty()) return (size_ += Buffer::footprint(bytes)) - Buffer::footprint(bytes);
    const size_t place = places.back();
    places.pop_back();
    return place;
  }
  void release(size_t place, size_t bytes) { free_[Buffer::footprint(bytes)].push_back(place); }
  size_t size() const { return size_; }

 private:
  size_t size_ = 0;
  std::map<size_t, std::vector<size_t>> free_;
};

}  // namespace tapdbg
