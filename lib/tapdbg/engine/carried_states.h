#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tapdbg/engine/calendar.h"
#include "tapdbg/nn/step_graph.h"

namespace tapdbg {

// Hands each batch the states of the stateful layers. As in Keras they run on through validation and into the next
// epoch. But the variables only ever hold what training left, and the rest is worked out from that when it is needed,
// so that no step depends on whether somebody ran the validation.
class CarriedStates {
 public:
  // Runs one validation batch, and returns the states that it leaves.
  using Validate = std::function<std::vector<Tensor>(int64_t batch)>;

  // Gives `step` the states that the first `batches` validation batches leave; with none, those that training left.
  void fill(const StepGraph& step, int64_t batches, const Validate& validate);
  // For when the variables have changed.
  void forget() { after_batch_.clear(); }

 private:
  std::vector<std::vector<Tensor>> after_batch_;
};

// Refuses a short last batch if `step` has a stateful layer. `rows` says which they are.
void require_whole_batches(const StepGraph& step, const Calendar& calendar, const std::string& rows);

}  // namespace tapdbg
