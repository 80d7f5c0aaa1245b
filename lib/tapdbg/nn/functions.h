#pragma once

#include "tapdbg/lang/scope.h"

namespace tapdbg {

// The built-in functions, and every activation and loss as a function whose keywords are its options.
const Scope& network_functions();

}  // namespace tapdbg
