#pragma once

#include <span>
#include <vector>

#include "tapdbg/graph/op.h"

namespace tapdbg {

// A sparse matrix: each entry of a new axis is a weighted sum of some entries of the old one. Resizing, adaptive
// pooling and patches are made of these, and the gradient of one is its transpose.
class Resampling {
 public:
  // It starts with no entries. `length` and `most_terms`, of one entry, only serve to refuse what is too large.
  Resampling(int64_t old_length, int64_t length, int64_t most_terms);

  int64_t length() const { return std::ssize(starts_) - 1; }
  int64_t term_count() const { return std::ssize(terms_); }
  std::span<const WeightedRow> terms(int64_t entry) const {
    return std::span(terms_).subspan(starts_[entry], starts_[entry + 1] - starts_[entry]);
  }

  void add_term(int64_t row, float weight) { terms_.push_back({row, weight}); }
  void end_entry() { starts_.push_back(term_count()); }

  Resampling transposed() const;
  Attributes attributes() const;

 private:
  int64_t old_length_;
  std::vector<int64_t> starts_{0};
  std::vector<WeightedRow> terms_;
};

Expr resample(Expr a, int64_t axis, Resampling resampling);

}  // namespace tapdbg
