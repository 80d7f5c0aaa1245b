#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tapdbg/base/embedded.h"
#include "tapdbg/lang/call.h"

// The functions of keras.ops. Those that need a loop or a primitive are in these tables, and the rest are formulas
// over them, in formulas/. Activations, losses and the spellings of other libraries are added by nn.
namespace tapdbg {

using FunctionTable = std::vector<std::pair<std::string, Function>>;

FunctionTable array_functions();
FunctionTable reduction_functions();
FunctionTable lookup_functions();
std::span<const EmbeddedFile> builtin_formulas();

Expr rearrange(const Call& call);

// "x" and "axis". Without an axis, it is the flattened tensor and its only axis.
std::pair<Expr, int64_t> along_axis(const Call& call);

// A list whose length an argument decides must stay small enough to compile quickly.
void check_part_count(int64_t count);

}  // namespace tapdbg
