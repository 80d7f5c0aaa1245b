#pragma once

#include "tapdbg/engine/trainer.h"
#include "tapdbg/watch/event.h"

namespace tapdbg {

// After train() or validate() has returned false: finds the operation that first made a value that is not finite.
// It looks at the step alone, so the answer is the same whatever is watched.
NonFinite blame(Trainer& trainer, int64_t validation_batch = 0);

}  // namespace tapdbg
