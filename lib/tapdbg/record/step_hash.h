#pragma once

#include <cstdint>

#include "tapdbg/engine/trainer.h"

namespace tapdbg {

// Of the rows, losses and metrics of the step that a program has just run.
uint32_t hash_of_step(const Program& program);

// An entry of the file of steps: a step's hash, and above it a checksum that tells damage from a difference.
uint64_t step_entry(uint32_t hash, int64_t step, uint64_t id);
inline constexpr uint64_t kStepEntrySize = sizeof(uint64_t);

}  // namespace tapdbg
