#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tapdbg/doctor/rule.h"

namespace tapdbg {

// One number that says how a trial went. It has no value if the trial did not get to its end.
struct Outcome {
  std::string metric;
  std::optional<double> value;
};

struct Finding {
  Hypothesis cause;
  Remedy remedy;  // Empty if none helped.
  // With the remedies of the findings before it; and with this one's too.
  Outcome before;
  Outcome after;
};

struct Diagnosis {
  Config fixed;
  Outcome outcome;                // Of the config as it was given.
  std::vector<Finding> findings;  // The likeliest cause first.
};

// Applies the remedy that does most, looks again, and so on; then keeps the remedies that were needed. A config that
// `train` refuses for a reason that no rule knows is an InputError.
Diagnosis diagnose(const Config& config, TrialRunner& runner);

}  // namespace tapdbg
