#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tapdbg/diff/mismatch.h"

namespace tapdbg {

// Sides are numbered: 0 is A, and 1 is B.
template <typename T>
using Sides = std::array<T, 2>;

struct Divergence {
  Moment moment;
  int64_t order = 0;  // Within the step.
  std::string name;
  Mismatch mismatch;

  bool precedes(const Divergence& other) const {
    return std::pair(moment.step, order) < std::pair(other.moment.step, other.order);
  }
};

struct NameSummary {
  std::string name;
  Tolerance allowed;
  int64_t compared = 0;  // These count records.
  int64_t differing = 0;
  Sides<int64_t> only_in{};
  LeastTolerance least;
  std::optional<Divergence> first;
};

// The tally of a diff. Records may be given to it in any order, and it keeps nothing of them but a summary by name.
class Comparison {
 public:
  explicit Comparison(Tolerances tolerances) : tolerances_(std::move(tolerances)) {}

  // `order` says which of a step's divergences is the first.
  void add_pair(const Reading& a, const Reading& b, int64_t order);
  void add_unpaired(size_t side, const Moment& moment, std::string_view name, int64_t order);
  // The records that ended each run. `order` is for a non-finite training step; the rest come after their steps.
  void add_endings(std::span<const Stop> a, std::span<const Stop> b, int64_t order);
  // One run has this step, and the other has ended.
  void add_lengths(const Moment& moment, Sides<int64_t> last_steps);

  // Throws an InputError if no record had a partner, and warns of a pattern in the tolerances that fits no name.
  void finish() const;

  const std::vector<NameSummary>& names() const { return names_; }  // In the order in which they were met.
  const Divergence* first_divergence() const;
  LeastTolerance least_tolerance() const;

 private:
  NameSummary& summary_of(std::string_view name);
  void add_divergence(Divergence divergence);
  void add_ending(size_t side, const Stop& stop, std::span<const Stop> others, int64_t order);

  Tolerances tolerances_;
  std::vector<NameSummary> names_;
  std::map<std::string, size_t, std::less<>> positions_;
  bool has_ending_ = false;
};

}  // namespace tapdbg
