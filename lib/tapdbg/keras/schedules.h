#pragma once

#include <string>

#include "tapdbg/keras/object.h"

namespace tapdbg {

// One of Keras's learning-rate schedules as an expression. `done` is the expression of the updates made before a step.
std::string translate_schedule(KerasObject& schedule, const std::string& done);

}  // namespace tapdbg
