#pragma once

#include <optional>
#include <span>
#include <string>

#include "tapdbg/doctor/survey.h"

namespace tapdbg {

// How well predictions meet their targets, by a measure that no change of loss, scale or class weights moves.
struct Grade {
  std::string metric;        // accuracy, balanced_accuracy or r_squared.
  double value = 0;          // At most 1.
  double constant = 0;       // What the best constant prediction gets.
  double agreement = 0;      // The correlation of the predictions with the targets.
  double commonest = 0;      // The share of the samples that get the class which is predicted most.
  double error = 0;          // The standard error of the value, had other rows been drawn.
  bool elementwise = false;  // There is one prediction for each element of the targets.

  // 0 for a constant prediction or worse, and 1 for a perfect one.
  double skill() const { return constant < 1 ? std::max(0.0, (value - constant) / (1 - constant)) : value; }
  double skill_error() const { return constant < 1 ? error / (1 - constant) : error; }
};

// Above this share of one class, accuracy is averaged over the classes.
inline constexpr double kImbalancedShare = 0.8;
double majority_share(const SplitSurvey& split);

// Nothing if `y_pred` cannot be read as a prediction of `y_true`. Padding does not count: the samples and time steps at
// which one of `masks` is 0, or whose label the loss ignores.
std::optional<Grade> grade_predictions(const SampleTable& y_true, const SampleTable& y_pred,
                                       std::span<const SampleTable> masks, const DataSurvey& survey,
                                       const Outline& outline);

}  // namespace tapdbg
