#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tapdbg/engine/running_tally.h"
#include "tapdbg/nn/step_graph.h"

namespace tapdbg {

// The losses and metrics of one pass through some rows: means of the batches' values, weighted by the batches' sizes,
// and then the results of tallies.
class EpochMeans {
 public:
  // `prefix` starts each name: "epoch_" or "val_".
  explicit EpochMeans(std::string prefix) : prefix_(std::move(prefix)) {}

  // Gives the step a name for each, over a pass of at most `rows` rows. They are NaN until a pass has ended.
  void define_in(StepGraph& step, int64_t rows, Host* host);

  // What a step must compute for add().
  static std::vector<Expr> parts_of(const StepGraph& step);

  void restart();
  void add(std::span<const TensorView> parts, int64_t batch_size);
  void finish(int64_t rows, ThreadPool& pool);

  const std::vector<std::string>& names() const { return names_; }
  TensorView tensor(size_t i) const { return values_[i]->view(); }
  float value(size_t i) const { return tensor(i).floats()[0]; }  // Of a mean, which is one number.

  // The totals so far are part of a run's state.
  void save(std::vector<double>& totals) const;
  void load(std::span<const double> totals);
  // The totals of `other`, as far as this has the same metrics. The rest are unknown until the next pass.
  std::vector<double> carried_from(const EpochMeans* other) const;

 private:
  std::string prefix_;
  std::vector<std::string> names_;
  std::vector<std::shared_ptr<Tensor>> values_;
  std::vector<double> sums_;
  std::vector<std::unique_ptr<RunningTally>> tallies_;
};

}  // namespace tapdbg
