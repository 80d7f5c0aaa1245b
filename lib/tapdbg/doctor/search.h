#pragma once

#include <vector>

#include "tapdbg/doctor/rule.h"

namespace tapdbg {

// A remedy that the search took.
struct Treatment {
  Hypothesis cause;
  Remedy remedy;
  const Trial* before;
  const Trial* after;
  double gain = 0;  // In merit.

  bool plain() const { return cause.weight >= kPlainFault; }
};

// From 0 for a run that is no use to 1 for a perfect one: its skill; or, if it has no predictions to grade, how free it
// is of grave signs.
double merit(const Trial& trial);
// The least gain in merit that counts as one.
inline constexpr double kLeastGain = 0.02;

// Takes one remedy after another until the run is as good as it gets. No two of the results touch the same key, so they
// may be applied in any order. There are none for a model that does its job.
std::vector<Treatment> search_for_cure(const Trial& first, TrialRunner& runner);

}  // namespace tapdbg
