#pragma once

#include <array>
#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "tapdbg/align/feeds.h"
#include "tapdbg/align/value_pairs.h"
#include "tapdbg/align/weight_pairs.h"

namespace tapdbg::align {

// What corresponds to what in two programs, by its place in the computation. The graphs give a first answer. Where they
// leave a choice, as among the gates of a GRU or the axes of a square image, both programs are run from the same
// weights, and the choice is kept with which more of their values agree.
class Alignment {
 public:
  // The passes are for A's next batch. Neither program's state is changed.
  Alignment(ForwardPass& a, ForwardPass& b, const Pinned& pinned);
  Alignment(const Alignment&) = delete;
  Alignment& operator=(const Alignment&) = delete;

  const WeightParts& parts(size_t side) const { return *parts_.at(side); }
  const WeightPairs& weights() const { return *weights_; }
  const Links& links() const { return links_; }
  const Feeds& feeds() const { return *feeds_; }
  const std::vector<ValuePair>& values() const { return values_; }

 private:
  void pair_parts(const Pinned& pinned);
  void run_a(bool with_offsets);
  // Returns how many of B's nodes then have values that A has too.
  int64_t run_b();
  void search();
  void try_kernels_for(size_t part, std::set<size_t>& settled);
  void try_layouts_for(Feed& feed);
  void keep_best(size_t choices, size_t present, const std::function<void(size_t)>& choose);
  bool losses_agree() const;

  ForwardPass& a_;
  ForwardPass& b_;
  std::array<std::vector<float>, 2> own_weights_;
  std::array<std::optional<WeightParts>, 2> parts_;
  std::optional<WeightPairs> weights_;
  std::optional<Feeds> feeds_;
  std::optional<FeedBuffers> buffers_;
  std::optional<Fingerprints> in_a_;
  Links links_;
  std::vector<ValuePair> values_;
  int64_t best_score_ = 0;
};

}  // namespace tapdbg::align
