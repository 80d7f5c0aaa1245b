#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tapdbg/nn/layer.h"

namespace tapdbg {

// What a cell computes at one time step.
struct CellStep {
  std::vector<Expr> states;  // The first is the output.
  std::vector<std::pair<const char*, Expr>> gates;
};

// A cell at work on one batch of sequences: from a time step and the states before it.
using CellFunction = std::function<CellStep(int64_t time, const std::vector<Expr>& states)>;

// The part of a recurrent layer that differs from kind to kind.
struct RecurrentCell {
  int64_t units;
  std::vector<std::string> states;  // Their names.
  // Makes the weights, and what can be computed for all time steps at once. The sequences are [time, batch, features].
  std::function<CellFunction(LayerCall&, Expr sequences)> start;
};

RecurrentCell read_simple_cell(Options& options);
RecurrentCell read_lstm_cell(Options& options);
RecurrentCell read_gru_cell(Options& options);

}  // namespace tapdbg
