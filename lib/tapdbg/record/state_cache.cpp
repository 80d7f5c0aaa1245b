#include "tapdbg/record/state_cache.h"

#include <algorithm>
#include <cstdlib>

namespace tapdbg {
namespace {

size_t states_that_fit(const Trainer& trainer) {
  constexpr size_t kMostBytes = size_t{128} << 20;
  constexpr size_t kMostStates = 64;
  size_t bytes = 1;
  for (const Variables::Variable& variable : trainer.variables().all()) bytes += variable.tensor->bytes().size();
  return std::clamp<size_t>(kMostBytes / bytes, 1, kMostStates);
}

}  // namespace

void StateCache::remember(const Trainer& trainer) {
  const int64_t now = trainer.steps_done();
  if (states_.contains(now)) return;
  if (states_.size() >= states_that_fit(trainer)) {
    // A step is priority keeping if it is near, or a multiple of a high power of two.
    const auto priority = [now](const auto& entry) {
      return static_cast<double>(entry.first & -entry.first) / static_cast<double>(std::abs(entry.first - now));
    };
    auto reused = states_.extract(std::ranges::min_element(states_, {}, priority));
    reused.key() = now;
    states_.insert(std::move(reused));
  }
  trainer.save(states_[now]);
}

const State* StateCache::at_or_before(int64_t steps_done) const {
  const auto after = states_.upper_bound(steps_done);
  return after == states_.begin() ? nullptr : &std::prev(after)->second;
}

}  // namespace tapdbg
