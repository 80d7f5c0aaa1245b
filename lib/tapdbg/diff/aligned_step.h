#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tapdbg/align/alignment.h"
#include "tapdbg/diff/comparison.h"
#include "tapdbg/diff/conventions.h"

namespace tapdbg {

// Something of A to compare at each step.
struct AlignedItem {
  enum class Kind : uint8_t { value, scalar, gradient, statistic, update };

  std::string name;
  Kind kind;
  size_t index = 0;       // Of a pair of values, or else of a weight.
  std::string name_in_b;  // Of a scalar, which is found by its name: a metric or the learning rate.
};

// A step of two aligned programs, for batches of one size. B starts it from A's weights, and its optimizer is given A's
// gradients, so neither rounding nor an earlier difference is carried along.
class AlignedStep {
 public:
  // It is an InputError if B cannot take such batches.
  AlignedStep(const align::Alignment& alignment, const std::vector<AlignedItem>& items, Sides<StepVariant> variants);

  Sides<StepVariant> variants() const { return {a_.step().variant, b_.step().variant}; }

  // Computes A's next step, which it leaves to be taken, and takes B's. Returns both sides of each item. B's are in A's
  // layout, and equal to A's wherever they differ by rounding or by convention.
  std::vector<Sides<Tensor>> run(int64_t step, Conventions& conventions);

 private:
  void plan_a();
  void plan_b();
  void run_b(int64_t step);
  Tensor reading_of_b(const AlignedItem& item, size_t position, const Tensor& in_a) const;
  void forgive_rounding(std::vector<Sides<Tensor>>& readings);
  std::vector<double> wobble(const std::vector<Sides<Tensor>>& readings, float change);

  const align::Alignment& alignment_;
  const std::vector<AlignedItem>& items_;
  align::ForwardPass a_;
  align::ForwardPass b_;
  std::optional<align::FeedBuffers> feeds_;
  // Where outputs stand, by item or by weight. A's start with its items and its feeds.
  std::vector<size_t> items_in_b_;
  Sides<std::vector<size_t>> gradients_;
  std::vector<size_t> changes_in_b_;  // A trained weight's is an output of the optimizer.
  std::vector<Tensor> given_gradients_;
  std::optional<Plan> optimizer_;
  // For all of a side's weights, one after another.
  std::vector<float> gradients_of_a_;
  std::vector<float> gradients_of_b_;
  std::vector<float> changes_of_b_;
};

}  // namespace tapdbg
