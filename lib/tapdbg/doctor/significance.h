#pragma once

#include <span>

#include "tapdbg/doctor/search.h"

namespace tapdbg {

inline constexpr double kGainWorthReporting = 0.1;  // A gain in score.

// Of the score, had other rows been drawn for validation.
double standard_error(const Trial& trial);

// The last stage of a search whose gain is larger than sampling noise and is not overfitting. It is never earlier than
// the last fix of a definite fault.
const Cure& last_significant_stage(std::span<const Cure> stages, TrialRunner& runner);

}  // namespace tapdbg
