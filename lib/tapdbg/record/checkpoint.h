#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tapdbg/engine/trainer.h"

namespace tapdbg {

// Equal states give equal bytes. A variable that is not a weight is left out if it is all zeros.
void encode_checkpoint(const Trainer& trainer, uint64_t id, std::string& bytes);
State decode_checkpoint(std::string_view bytes, uint64_t id, std::string_view file);
// Puts a trainer in a decoded state, with zeros for what was left out.
void restore_checkpoint(State state, Trainer& trainer);

// The steps between checkpoints, once `steps` are recorded: `least` at first, and doubled whenever there would be more
// checkpoints than the spacing has binary digits. So their number grows as the logarithm of a run's length.
int64_t checkpoint_spacing(int64_t steps, int64_t least);

}  // namespace tapdbg
