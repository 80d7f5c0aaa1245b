#pragma once

#include <span>

#include "tapdbg/doctor/search.h"

namespace tapdbg {

inline constexpr double kWorthReporting = 0.1;  // A gain in merit.

// The last stage of a search that owes its gain neither to luck nor to learning the training rows by heart. At the
// least it mends the plain faults.
const Cure& last_proven(std::span<const Cure> stages, TrialRunner& runner);

}  // namespace tapdbg
