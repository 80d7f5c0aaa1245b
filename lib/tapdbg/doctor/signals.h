#pragma once

#include "tapdbg/doctor/rule.h"

// The rules of layer_rules() that go by what was measured: starting values, activations and gradients. They need no
// layer's options, and so serve scripts too.
namespace tapdbg {

Hypotheses equal_weights(const Trial& trial);
Hypotheses large_weights(const Trial& trial);
Hypotheses small_weights(const Trial& trial);
Hypotheses dead_units(const Trial& trial);
Hypotheses saturated_units(const Trial& trial);
Hypotheses vanishing_gradients(const Trial& trial);
Hypotheses short_memory(const Trial& trial);

}  // namespace tapdbg
