#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tapdbg/base/code.h"
#include "tapdbg/diff/mismatch.h"
#include "tapdbg/diff/name_rules.h"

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

// A key at which two configs differ, with each side's JSON.
struct ChangedSetting {
  std::string key;
  Sides<std::string> values;
};

// Where one of two aligned programs computes something.
struct Place {
  std::string name;  // The program's own for it.
  std::string op;
  std::shared_ptr<const Code> code;
  std::string optimizer;  // As JSON, for an update.
};

// The tally of a diff. Records may be given to it in any order, and it keeps nothing of them but a summary by name.
class Comparison {
 public:
  explicit Comparison(Tolerances tolerances, NameRules rules = {})
      : tolerances_(std::move(tolerances)), rules_(std::move(rules)) {}

  const NameRules& rules() const { return rules_; }

  // `order` says which of a step's divergences is the first.
  void add_pair(const Reading& a, const Reading& b, int64_t order);
  void add_unpaired(size_t side, const Moment& moment, std::string_view name, int64_t order);
  // One that no tolerance passes.
  void add_mismatch(Divergence divergence);
  // The records that ended each run. `order` is for a non-finite training step; the rest come after their steps.
  void add_endings(std::span<const Stop> a, std::span<const Stop> b, int64_t order);
  // One run has this step, and the other has ended.
  void add_lengths(const Moment& moment, Sides<int64_t> last_steps);

  // Throws an InputError if no record had a partner, and warns of a pattern in the tolerances that fits no name.
  void finish() const;

  const std::vector<NameSummary>& names() const { return names_; }  // In the order in which they were met.
  const Divergence* first_divergence() const;
  LeastTolerance least_tolerance() const;

  std::vector<ChangedSetting> settings;
  // Of aligned programs: the fields and weights that were paired, with no name for a missing partner, and the places.
  std::vector<Sides<std::string>> pairs;
  std::map<std::string, Sides<Place>> places;

 private:
  NameSummary& summary_of(std::string_view name);
  void add_divergence(Divergence divergence);
  void add_ending(size_t side, const Stop& stop, std::span<const Stop> others, int64_t order);

  Tolerances tolerances_;
  NameRules rules_;
  std::vector<NameSummary> names_;
  std::map<std::string, size_t, std::less<>> positions_;
  bool has_ending_ = false;
};

}  // namespace tapdbg
