#pragma once

#include <span>
#include <vector>

#include "tapdbg/graph/graph.h"

// What a loop needs that is unrolled into one set of nodes for each time step.
namespace tapdbg {

// The values that something had at each time step, stacked along axis 1. The loop goes on from the steps and not from
// the stack, so the stack's gradient is taken to be the stack of theirs.
Expr time_series(const std::vector<Expr>& steps);
// The steps of a time series, or of a reshaped one. None for any other node.
std::span<const Expr> steps_of(Expr node);

// A matrix that many products take as their right factor. Its gradient is one product over all of their rows, in the
// order in which the products were made, rather than a sum of many.
Expr reused_matrix(Expr matrix);
bool is_reused_matrix(Expr node);
// Whether a node is such a product, and this input of it the factor.
bool takes_reused_matrix(Expr node, size_t input);
// `gradients` are those of the products.
Expr reused_matrix_gradient(const std::vector<Expr>& products, const std::vector<Expr>& gradients);

}  // namespace tapdbg
