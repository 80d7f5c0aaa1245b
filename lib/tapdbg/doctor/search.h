#pragma once

#include <span>
#include <vector>

#include "tapdbg/doctor/rule.h"

namespace tapdbg {

// A remedy, and the trials without it and with it.
struct TriedRemedy {
  Hypothesis cause;
  Remedy remedy;
  const Trial* before;
  const Trial* after;
  double gain = 0;  // In score.
};

// Remedies, and the run with all of them. No two touch the same key, so they may be applied in any order.
struct Cure {
  std::vector<TriedRemedy> remedies;
  const Trial* trial;

  Remedy remedy() const;
};

// A trial's score, from 0 for a useless run to 1 for a perfect one. It is the skill of its predictions. A run that has
// none to grade, such as a GAN's, scores 1 unless a rule finds conclusive evidence of a fault.
double trial_score(const Trial& trial);
inline constexpr double kLeastGain = 0.02;  // A smaller gain in score counts as none.

// Whether a fault has held the run back, so that more is asked of it than of one that was only ever fair. A leak or a
// wrong metric holds nothing back, and a NaN of one operation says nothing about the rest.
bool is_known_unhealthy(std::span<const TriedRemedy> taken);

// Takes one remedy after another until the run is as good as it gets, and returns every stage on the way. The first has
// no remedy, and is the only one for a model that does its job and has no definite fault.
std::vector<Cure> search_for_cure(const Trial& first, TrialRunner& runner);

}  // namespace tapdbg
