#include "tapdbg/engine/carried_states.h"

#include <algorithm>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/op.h"

namespace tapdbg {

void CarriedStates::fill(const StepGraph& step, int64_t batches, const Validate& validate) {
  if (step.carried.empty()) return;
  while (std::ssize(after_batch_) < batches) after_batch_.push_back(validate(std::ssize(after_batch_) + 1));
  const std::vector<Variables::Variable>& variables = step.variables.all();
  for (size_t i = 0; i < step.carried.size(); ++i) {
    const CarriedState& state = step.carried[i];
    const auto variable = std::ranges::find(variables, state.name, &Variables::Variable::name);
    // A probe of another size, or a model that only a watch calls, starts from zeros.
    if (variable == variables.end() || variable->shape != state.start.shape()) continue;
    const bool validated = batches > 0 && i < after_batch_[batches - 1].size();
    const Tensor& source = validated ? after_batch_[batches - 1][i] : *variable->tensor;
    std::ranges::copy(source.view().bytes(), state.start->op->storage()->bytes().begin());
  }
}

void require_whole_batches(const StepGraph& step, const Calendar& calendar, const std::string& rows) {
  if (step.carried.empty() || calendar.rows() == 0) return;
  const int64_t last = calendar.rows_in(calendar.first_step() - 1);
  if (last != step.variant.batch_size)
    throw InputError(
        "{}: a stateful layer needs batches of one size, {}, but the {} {} rows leave one of {}; choose a "
        "batch_size that divides them",
        step.carried[0].place, step.variant.batch_size, calendar.rows(), rows, last);
}

}  // namespace tapdbg
