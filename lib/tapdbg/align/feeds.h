#pragma once

#include <string>
#include <vector>

#include "tapdbg/align/layouts.h"
#include "tapdbg/align/weight_pairs.h"

// What B takes from A at each step besides the weights: the fields of the batch, and the draws.
namespace tapdbg::align {

struct Feed {
  enum class Labels : uint8_t { unchanged, to_ids, to_one_hot };

  std::array<std::string, 2> names;
  std::array<size_t, 2> nodes{};  // Their positions.
  Labels labels = Labels::unchanged;
  std::vector<Layout> layouts;  // Those that their shapes allow.
  size_t layout = 0;

  void fill(const TensorView& from, Tensor& to) const;
};

struct Feeds {
  // Both passes must hold all their values, B's on its own batch. It is an InputError if B needs a field that A lacks.
  Feeds(const WeightParts& a, const WeightParts& b, const Pinned& pinned);
  void order_draws(const WeightParts& a, const WeightParts& b, const WeightPairs& weights);

  std::vector<Feed> all;
  std::array<std::vector<std::string>, 2> unpaired;
  std::vector<std::string> warnings;
};

// The memory through which feeds reach a pass of B.
class FeedBuffers {
 public:
  FeedBuffers(const Feeds& feeds, const ForwardPass& b);

  const Given& given() const { return given_; }
  void fill(size_t feed, const TensorView& from) { feeds_.all[feed].fill(from, tensors_[feed]); }

 private:
  const Feeds& feeds_;
  std::vector<Tensor> tensors_;
  Given given_;
};

}  // namespace tapdbg::align
