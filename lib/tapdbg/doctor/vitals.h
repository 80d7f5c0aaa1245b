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

// A layer whose activation has a flat part.
struct UnitVitals {
  size_t layer;               // In the outline.
  std::string watch;          // Whether each element is on the flat part.
  bool can_die = false;       // It is a relu.
  std::vector<double> stuck;  // The share of the units that never left the flat part; of the elements, if it saturates.
};

struct WeightVitals {
  size_t layer;
  std::string name;
  Shape shape;
  Spread initial;
  bool trained = false;
  bool is_kernel = false;        // It is a factor of a matrix product or a convolution.
  std::vector<double> gradient;  // The mean norm, before clipping.
  std::vector<double> update;    // The mean norm of the update, over the weight's.

  // How many inputs each unit of a kernel has.
  double fan_in() const { return static_cast<double>(element_count(shape)) / static_cast<double>(shape.back()); }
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
  std::vector<LossVitals> losses;  // For each optimizer of the outline.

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
// grades.
std::vector<Vitals> train_and_observe(Trainer& trainer, std::span<const GradedOutput> outputs,
                                      const std::function<void()>& on_step);

}  // namespace tapdbg
