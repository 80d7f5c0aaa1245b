#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/doctor/grade.h"
#include "tapdbg/watch/event.h"

namespace tapdbg {

// A run is cut into stretches, and the steps that start each are a window in which it is watched. The lists below have
// an entry for each window that the run reached.

// An activation that has a flat part: a layer's, or one that a statement applies.
struct UnitVitals {
  std::optional<size_t> layer;  // In the outline.
  std::string output;           // A name or an expression.
  std::string activation;
  std::string watch;          // Whether each element is on the flat part.
  Origin origin;              // If it has no layer.
  std::vector<double> stuck;  // The share of the units that never left the flat part; of the elements, if it saturates.

  bool can_die() const { return activation.starts_with("relu"); }
};

struct WeightVitals {
  std::optional<size_t> layer;  // Nothing for one of `parameters`.
  std::string owner;            // The name of its layer or module.
  std::string name;
  Shape shape;
  Spread initial;
  bool trained = false;
  std::optional<size_t> trainer;  // The optimizer that is meant to update it.
  double fan_in = 0;              // How many inputs each unit has, if it is a factor of a product or a convolution.
  std::vector<double> gradient;   // The mean norm, before clipping.
  std::vector<double> update;     // The mean norm of the update, over the weight's.

  bool is_kernel() const { return fan_in > 0; }
};

// A recurrent layer.
struct MemoryVitals {
  size_t layer;
  std::string watch;  // The norm of its state's gradient at each time step.
  int64_t length = 0;
  std::vector<double> reach;  // That norm at the time step that is read first, over the largest.
};

struct LossVitals {
  double first = 0;           // At step 1.
  std::vector<double> means;  // For each stretch, over all of its steps.

  double last() const { return means.empty() ? first : means.back(); }
};

// What one training run showed.
struct Vitals {
  int64_t steps = 0;
  bool cut_short = false;  // By --max-steps or the budget.
  std::optional<NonFinite> nonfinite;
  std::vector<int64_t> window_starts;
  std::vector<UnitVitals> units;
  std::vector<WeightVitals> weights;
  std::vector<MemoryVitals> memories;
  std::vector<Origin> products_in_a_row;
  std::vector<LossVitals> losses;  // For each optimizer of the outline.

  bool takes_ids = false;  // The input in view picks rows of a table.

  // At the end, if the run has predictions to grade.
  std::optional<Grade> train;
  std::optional<Grade> validation;
  std::vector<std::pair<int64_t, double>> validation_by_epoch;
};

struct GradedOutput {
  const Outline& outline;
  const DataSurvey& survey;
};

// Trains to the end, or to the first value that is not finite. The results, one for each output, differ in their
// grades and in what they say of their input.
std::vector<Vitals> train_and_observe(Trainer& trainer, std::span<const GradedOutput> outputs,
                                      const std::function<void()>& on_step);

}  // namespace tapdbg
