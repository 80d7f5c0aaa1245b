#pragma once

#include <cstdint>
#include <string>

#include "tapdbg/record/run.h"

namespace tapdbg {

// The step that a user means: a number, `end`, or the last step of an epoch, as `epoch:4`, `best:val_loss`, `min:NAME`
// and `max:NAME` choose it. A number is not checked. The others may take the run anywhere, so it must keep its states.
// Errors start with `where`.
int64_t find_step(Run& run, const std::string& text, const std::string& where);

}  // namespace tapdbg
