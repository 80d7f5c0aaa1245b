#pragma once

#include <cstdint>
#include <map>

#include "tapdbg/engine/trainer.h"

namespace tapdbg {

// Copies of a trainer's state, in bounded memory: many near the latest one, and ever fewer further away.
class StateCache {
 public:
  void remember(const Trainer& trainer);
  // The latest state that is not past `steps_done`, or null.
  const State* at_or_before(int64_t steps_done) const;

 private:
  std::map<int64_t, State> states_;
};

}  // namespace tapdbg
