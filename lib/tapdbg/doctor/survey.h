#pragma once

#include <map>
#include <optional>

#include "tapdbg/doctor/outline.h"
#include "tapdbg/doctor/sample.h"

namespace tapdbg {

// What the targets ask of a model. It decides how trials are compared.
enum class Goal : uint8_t {
  unknown,  // There are no targets.
  classes,  // One class for each sample: ids, or one-hot rows.
  flags,    // Several columns of 0 or 1.
  amounts,
};

// One split as the model gets it, after preprocessing.
struct SplitSurvey {
  SampleTable x;
  SampleTable y;
  std::vector<Spread> features;
  Spread inputs;  // Over all features.
  Spread targets;
  std::vector<float> labels;       // For classes: each sample's, or each time step's. NaN for padding.
  std::map<float, double> shares;  // For classes: by label.
};

// What the data holds. It needs no model, so it is there for a config that `train` refuses.
struct DataSurvey {
  // The goal is worked out from the data and the outline, unless it is known. `outline` is one of `all`.
  DataSurvey(const RunSpec& spec, std::span<const Outline> all, const Outline& outline, const Data& data,
             const EngineOptions& options, std::optional<Goal> known_goal);

  int64_t class_count() const { return one_hot ? train.y.shape.back() : std::ssize(classes); }

  Goal goal = Goal::unknown;
  bool one_hot = false;
  std::vector<float> classes;  // Of both splits, sorted.
  int64_t rows = 0;            // In training.
  SplitSurvey train;
  std::optional<SplitSurvey> validation;
  std::optional<SplitSurvey> stored;  // A table's training rows, before preprocessing and normalization.
  std::vector<std::string> feature_names;
  std::vector<std::string> target_names;
  bool has_class_names = false;
};

// Along the last axis. In a sequence, a row of zeros is padding.
bool rows_sum_to_one(const SampleTable& table);

}  // namespace tapdbg
