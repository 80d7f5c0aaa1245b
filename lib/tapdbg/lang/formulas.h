#pragma once

#include <span>

#include "tapdbg/base/embedded.h"
#include "tapdbg/lang/scope.h"

namespace tapdbg {

// Defines the functions of some .expr files, which are written in the language of expressions itself:
//
//   rsqrt(x): 1 / sqrt(x)
//   ptp(x, axis=None):              The last line is the result. A line goes on while a bracket is open.
//       top = max(x, axis)
//       top - min(x, axis)
//   absolute, fabs = abs            Other names for a function that is already defined.
//   tf.* = abs, exp                 Short for tf.abs = abs and tf.exp = exp.
//
// A formula calls the functions of `scope`, which must not move. One whose name starts with _ serves other formulas.
void define_formulas(Scope& scope, std::span<const EmbeddedFile> files);

}  // namespace tapdbg
