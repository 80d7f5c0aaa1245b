#pragma once

#include "tapdbg/nn/losses.h"

namespace tapdbg {

inline constexpr double kLossEpsilon = 1e-7;  // Keras keeps probabilities and divisors this far from 0.

int64_t read_class_axis(Options& options);

Loss read_binary_crossentropy(Options& options);
Loss read_binary_focal_crossentropy(Options& options);
Loss read_categorical_crossentropy(Options& options);
Loss read_categorical_focal_crossentropy(Options& options);
Loss read_sparse_categorical_crossentropy(Options& options);
Loss read_generalized_crossentropy(Options& options);
Loss read_ctc(Options& options);

// One for each element.
Expr binary_crossentropy_terms(Expr y_true, Expr y_pred, bool from_logits);

// Connectionist temporal classification, for labels [batch, length] and logits [batch, time, classes]. It is infinite
// for labels that no alignment fits.
Expr ctc_loss(Expr labels, Expr logits, Expr label_lengths, Expr logit_lengths, int64_t blank);

}  // namespace tapdbg
