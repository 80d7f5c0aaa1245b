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
};

// Treatments, and the run with all of them. No two touch the same key, so they may be applied in any order.
struct Cure {
  std::vector<Treatment> treatments;
  const Trial* trial;

  Remedy remedy() const;
};

// From 0 for a run that is no use to 1 for a perfect one: its skill; or, if it has no predictions to grade, how free it
// is of conclusive signs.
double merit(const Trial& trial);
inline constexpr double kLeastGain = 0.02;  // That counts as one.

// Takes one remedy after another until the run is as good as it gets, and returns every stage on the way. The first has
// no treatment, and is the only one for a model that does its job.
std::vector<Cure> search_for_cure(const Trial& first, TrialRunner& runner);

}  // namespace tapdbg
