#pragma once

#include "tapdbg/nn/layer.h"

namespace tapdbg {

// A rate of dropout. Keras's `seed` is accepted beside it and ignored: the run's seed decides the draws.
double read_dropout_rate(Options& options, std::string_view name, std::optional<double> fallback);

// Ones where dropout keeps an element and zeros elsewhere, named LAYER.suffix. They are drawn in the shape `drawn`, and
// broadcast to `shape`.
Expr dropout_mask(LayerCall& call, const std::string& suffix, double rate, const Shape& drawn, const Shape& shape);
// What dropout leaves of `x`, scaled to keep its mean.
Expr dropped_out(const LayerCall& call, Expr x, Expr mask, double rate);

}  // namespace tapdbg
