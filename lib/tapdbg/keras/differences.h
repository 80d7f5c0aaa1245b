#pragma once

#include "tapdbg/keras/object.h"

namespace tapdbg {

// Warns where a whole config may train otherwise than its model did before it was saved.
void warn_of_differences(const Json& config, Remarks& remarks);

}  // namespace tapdbg
