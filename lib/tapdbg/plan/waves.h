#pragma once

#include <vector>

#include "tapdbg/graph/op.h"
#include "tapdbg/plan/schedule.h"

namespace tapdbg {

// Stages that threads run through without waiting for each other: each takes its own band of the rows of every stage.
// A small network's step is two waves, one over the samples and one over the weights.
struct Wave {
  struct Member {
    size_t stage;
    Cut cut;
  };
  std::vector<Member> members;  // In order.
  int64_t cycles = 0;
  bool banded = true;  // Otherwise it is one stage, which is split as suits it alone.
};

// Bands start at multiples of this many rows, so that no vector reaches into a neighbour's.
inline constexpr int64_t kBandRows = kWidestVector;

// All the stages that are not constant. Unless `merge` is set, each is a wave, and they keep their order.
std::vector<Wave> arrange_in_waves(const Schedule& schedule, bool merge);

}  // namespace tapdbg
