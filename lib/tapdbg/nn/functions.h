#pragma once

#include "tapdbg/lang/scope.h"

namespace tapdbg {

// The built-in functions, and every activation and loss as a function whose keywords are its options.
const Scope& network_functions();

// Part of those: convolution, pooling, resizing and patches, with the parameters of keras.ops.
void define_window_functions(Scope& scope);

}  // namespace tapdbg
