#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tapdbg/nn/step_graph.h"

namespace tapdbg {

// Means over the batches of one pass, weighted by their sizes.
class EpochMeans {
 public:
  // `prefix` starts each name: "epoch_" or "val_".
  explicit EpochMeans(std::string prefix) : prefix_(std::move(prefix)) {}

  // Gives the step a name for each of its means. They are NaN until a pass has ended.
  void define_in(StepGraph& step);

  void restart() { std::ranges::fill(sums_, 0); }
  void add(std::span<const TensorView> batch_values, int64_t batch_size) {
    for (size_t i = 0; i < sums_.size(); ++i) sums_[i] += batch_values[i].at(0) * static_cast<double>(batch_size);
  }
  void finish(int64_t rows);

  const std::vector<std::string>& names() const { return names_; }
  float value(size_t i) const { return values_[i]->floats()[0]; }

  // The sums so far, which are part of a run's state.
  std::vector<double>& sums() { return sums_; }
  const std::vector<double>& sums() const { return sums_; }

 private:
  std::string prefix_;
  std::vector<std::string> names_;
  std::vector<std::shared_ptr<Tensor>> values_;
  std::vector<double> sums_;
};

}  // namespace tapdbg
