#include "tapdbg/engine/epoch_means.h"

#include <limits>

#include "tapdbg/graph/ops.h"

namespace tapdbg {

void EpochMeans::define_in(StepGraph& step) {
  for (size_t i = 0; i < step.means.size(); ++i) {
    if (i == names_.size()) {
      names_.push_back(prefix_ + step.means[i].name);
      values_.emplace_back(std::make_shared<Tensor>())->floats()[0] = std::numeric_limits<float>::quiet_NaN();
      sums_.push_back(0);
    }
    step.assign(names_[i], step.epoch_inputs.emplace_back(input(step.graph, values_[i])),
                "the mean of " + step.means[i].name);
  }
}

void EpochMeans::finish(int64_t rows) {
  for (size_t i = 0; i < sums_.size(); ++i) {
    values_[i]->floats()[0] = static_cast<float>(sums_[i] / static_cast<double>(rows));
    flush_subnormals(values_[i]->floats());
  }
}

}  // namespace tapdbg
