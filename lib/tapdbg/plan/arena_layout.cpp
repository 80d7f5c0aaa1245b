#include "tapdbg/plan/arena_layout.h"

#include <iterator>

#include "tapdbg/base/buffer.h"

namespace tapdbg {

size_t ArenaLayout::take(size_t bytes) {
  constexpr size_t kCachedBytes = size_t{16} << 20;
  const size_t length = Buffer::footprint(bytes);
  if (const auto same = freed_.find(length); same != freed_.end() && !same->second.empty()) {
    const size_t place = same->second.back();
    same->second.pop_back();
    return place;
  }
  if (size_ + length > kCachedBytes)
    for (const auto& [each, places] : std::exchange(freed_, {}))
      for (const size_t place : places) add_gap(place, each);
  if (const auto tightest = gaps_by_length_.lower_bound({length, 0}); tightest != gaps_by_length_.end()) {
    const size_t place = tightest->second;
    if (const size_t rest = remove_gap(place) - length; rest > 0) add_gap(place + length, rest);
    return place;
  }
  if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_)
    size_ -= remove_gap(gaps_.rbegin()->first);
  return std::exchange(size_, size_ + length);
}

void ArenaLayout::release(size_t place, size_t bytes) { freed_[Buffer::footprint(bytes)].push_back(place); }

void ArenaLayout::add_gap(size_t place, size_t length) {
  if (gaps_.contains(place + length)) length += remove_gap(place + length);
  if (const auto next = gaps_.lower_bound(place); next != gaps_.begin()) {
    const auto [before, its_length] = *std::prev(next);
    if (before + its_length == place) length += remove_gap(place = before);
  }
  gaps_[place] = length;
  gaps_by_length_.emplace(length, place);
}

size_t ArenaLayout::remove_gap(size_t place) {
  const size_t length = gaps_.extract(place).mapped();
  gaps_by_length_.erase({length, place});
  return length;
}

}  // namespace tapdbg
