#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tapdbg/lang/host.h"
#include "tapdbg/nn/tally.h"
#include "tapdbg/plan/plan.h"

namespace tapdbg {

// A tally's totals over one pass, and the plan that makes its result of them.
class RunningTally {
 public:
  // How many values one metric may gather from a pass's rows.
  static constexpr int64_t kMostGathered = int64_t{1} << 24;

  RunningTally(const Tally& tally, int64_t rows, Numerics numerics, Host* host);

  const Shape& shape() const { return result_.shape(); }
  // Refuses a batch of another size whose parts would not add up with the first one's.
  void require_same_shapes(const Tally& tally) const;
  bool is_same_metric(const RunningTally& other) const;

  void restart();
  // Takes its own parts from the front of `parts`, and returns the rest.
  std::span<const TensorView> add(std::span<const TensorView> parts, int64_t batch_size);
  // The result is NaN unless every row of the pass was added.
  void finish(std::span<float> result, int64_t rows, ThreadPool& pool);

  // Appends the number of rows so far, and then the totals if there are any rows.
  void save(std::vector<double>& numbers) const;
  // Takes that from the front of `numbers`, and returns the rest.
  std::span<const double> load(std::span<const double> numbers);

 private:
  struct Running {
    Total::Kind kind;
    std::shared_ptr<Tensor> input;  // Of the plan.
    std::vector<double> values;
  };

  Shape whole_shape(const Total& total) const;
  size_t filled(const Running& total) const;

  std::string name_;
  std::string definition_;
  int64_t rows_;
  int64_t rows_added_ = 0;
  std::vector<Running> totals_;
  Graph graph_;
  Expr result_;
  std::optional<Plan> plan_;
};

}  // namespace tapdbg
