#pragma once

#include <span>

#include "tapdbg/doctor/search.h"

namespace tapdbg {

inline constexpr double kWorthReporting = 0.1;  // A gain in merit.

// Of the merit, had other rows been drawn for validation.
double standard_error(const Trial& trial);

// The last stage of a search that owes its gain neither to luck nor to learning the training rows by heart. At the
// least it mends the definite faults.
const Cure& last_proven(std::span<const Cure> stages, TrialRunner& runner);

}  // namespace tapdbg
