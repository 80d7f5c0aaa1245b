#pragma once

#include "tapdbg/keras/object.h"

namespace tapdbg {

// A config's `loss`, from the arguments of compile(); null if there is none.
Json translate_loss(const Json& training, Remarks& remarks);

// A config's `metrics`. They have no part in training, so one that tapdbg lacks is left out with a warning.
Json translate_metrics(const Json& training, Remarks& remarks);

}  // namespace tapdbg
