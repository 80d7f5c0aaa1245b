#pragma once

#include <span>
#include <vector>

#include "tapdbg/graph/graph.h"

// Slices that share out an axis. The gradient of a lone `slice` fills a whole tensor, so n of them cost n squared. The
// gradients of these are concatenated once.
namespace tapdbg {

// The sizes must add up to the length of the axis.
std::vector<Expr> split(Expr a, std::span<const int64_t> sizes, int64_t axis);
// Each entry along an axis, without that axis.
std::vector<Expr> unstack(Expr a, int64_t axis);

// The entries along the first axis of floats, each copied only when its turn has come, so that it is then in cache.
class Entries {
 public:
  Entries() = default;
  explicit Entries(Expr a);
  Expr take(int64_t index) const;  // Each one at most once.

 private:
  Expr whole_;
};

// For differentiation. The slices read a node of their own, whose gradient is joined from theirs rather than summed.
struct SliceGradient {
  Expr slice;
  Expr gradient;
};
bool is_split(Expr node);
Expr join_gradients(Expr split, std::span<const SliceGradient> gradients);

}  // namespace tapdbg
