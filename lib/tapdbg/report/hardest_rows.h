#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tapdbg/engine/trainer.h"
#include "tapdbg/json/json_line.h"

namespace tapdbg {

// The rows of "train" or "validation" that have the highest loss under the trainer's weights, which `step` left, as a
// table of texts, with a picture of each if they are images. Nothing if the loss has no value for each sample.
std::optional<JsonLine> hardest_rows(Trainer& trainer, const std::string& split, int64_t step);

}  // namespace tapdbg
