#pragma once

#include "tapdbg/doctor/rule.h"

namespace tapdbg {

// The rule of run_rules() for a NaN or an infinity that a step has made.
Hypotheses non_finite(const Trial& trial);

}  // namespace tapdbg
