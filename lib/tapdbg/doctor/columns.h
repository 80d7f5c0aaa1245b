#pragma once

#include "tapdbg/doctor/rule.h"

// The rules of data_rules() that go through a table column by column.
namespace tapdbg {

Hypotheses missing_codes(const Trial& trial);
Hypotheses target_leak(const Trial& trial);
Hypotheses inflated_flags(const Trial& trial);

}  // namespace tapdbg
