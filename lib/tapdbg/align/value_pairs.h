#pragma once

#include <array>
#include <string>
#include <vector>

#include "tapdbg/align/feeds.h"
#include "tapdbg/align/weight_pairs.h"

namespace tapdbg::align {

// The moments of every node of a pass, to ask whether another program has the same values anywhere.
class Fingerprints {
 public:
  explicit Fingerprints(const ForwardPass& pass);

  const Moments& operator[](size_t position) const { return moments_[position]; }
  bool has(const Moments& wanted) const;

 private:
  std::vector<Moments> moments_;
  std::vector<Moments> sorted_;
};

// A named value of A, and the node of B that should equal it.
struct ValuePair {
  std::string name;
  std::array<size_t, 2> nodes{};     // Their positions.
  Layout layout;                     // Of B's. It is of no use if their sizes differ.
  std::array<size_t, 2> partings{};  // On the way to each, the first node whose values the other side has nowhere.
  bool agrees = false;
};

// Both passes must hold all their values, from the same weights and batch. A value that B does not compute is left out
// if a later one agrees again, as when the two take other ways to one result.
std::vector<ValuePair> pair_values(const WeightParts& a, const WeightParts& b, const WeightPairs& weights,
                                   const Feeds& feeds, const Pinned& pinned);

}  // namespace tapdbg::align
