#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "tapdbg/graph/graph.h"

namespace tapdbg {

// The gradients of one value, built as they are asked for. Each is the same sum in the same order whatever else is
// asked, so watching one cannot change another.
class Gradients {
 public:
  // Of `sum(result * seed)`, where no seed means ones.
  explicit Gradients(Expr result, Expr seed = {});

  // Whether a gradient reaches `a` at all.
  bool reaches(Expr a) const;
  // The nodes through which it does.
  std::vector<Expr> consumers(Expr a) const;
  // Zeros where none does.
  Expr of(Expr a);
  // Builds several at once, in the order of one backward pass.
  void prepare(std::span<const Expr> wanted);

 private:
  struct Use {
    Expr consumer;
    size_t input;
  };
  struct Entry {
    std::vector<Use> uses;
    Expr gradient;
    bool queued = false;
  };

  Expr summed(std::span<const Use> uses) const;
  Expr joined(Expr split, std::span<const Use> uses) const;

  Expr result_;
  std::unordered_map<size_t, Entry> entries_;  // By node, for those that the result depends on differentiably.
};

}  // namespace tapdbg
