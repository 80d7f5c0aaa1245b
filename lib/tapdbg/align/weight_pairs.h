#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tapdbg/align/weight_parts.h"

namespace tapdbg::align {

// The names that the user has paired: B's for one of A's, or else nothing.
using Pinned = std::function<std::optional<std::string>(const std::string&)>;

// For each part of B, its partner in A, or kNone.
using Partners = std::vector<size_t>;

// Which element of B's weights each of A's is, and the reverse; -1 for none. Two biases that one side only adds up
// both lead to the other side's one, which leads back to the first of them.
struct Links {
  std::vector<int64_t> to_b;
  std::vector<int64_t> to_a;

  // B's weights are sums of A's. Those that have no partner keep their values.
  void carry_over(std::span<const float> a, std::span<float> b) const;
};

// Pairs the parts of two programs' weights.
class WeightPairs {
 public:
  WeightPairs(const WeightParts& a, const WeightParts& b, const Pinned& pinned);

  // Kernels are paired in their order, by their sizes. Where several have one size, only values can tell them apart.
  const Partners& kernels() const { return kernels_; }
  bool could_pair(size_t in_a, size_t in_b) const;
  // Pairs the other parts by the kernels that they follow.
  void choose(Partners kernels);

  const Partners& partners() const { return partners_; }
  // The part that each part of a side is added to, or else the part itself.
  const std::vector<size_t>& principals(size_t side) const { return principals_.at(side); }
  Links links() const;

  // For each term of B, that of A which comes from the same unit. Nothing unless they all have one.
  std::optional<std::vector<int64_t>> match_terms(std::span<const Unit> a, std::span<const Unit> b) const;

 private:
  void pair_in_sequence();
  void pair_leftovers(Partners& partners, const std::function<bool(size_t, size_t)>& fits) const;
  void find_summands(size_t side);

  const WeightParts& a_;
  const WeightParts& b_;
  std::array<std::vector<size_t>, 2> pins_;  // By weight: a number that its partner must have too.
  Partners kernels_;
  Partners partners_;
  std::array<std::vector<size_t>, 2> principals_;
};

}  // namespace tapdbg::align
