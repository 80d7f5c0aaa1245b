#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tapdbg/lang/syntax.h"
#include "tapdbg/nn/losses.h"
#include "tapdbg/nn/metrics.h"

namespace tapdbg {

// One part of a model's loss.
struct OutputLoss {
  std::string output;  // Empty for a lone output, and for an expression of all the outputs.
  std::string key;     // In the config.
  std::vector<Expression> assignments;
  std::variant<Loss, Expression> terms;
  double weight = 1;
  std::map<int64_t, double> class_weight;
};

// loss = the weighted sum of a config's losses.
struct TotalLoss {
  std::vector<OutputLoss> losses;
};

// The keys `loss`, `loss_weights` and `class_weight`.
struct LossSettings {
  explicit LossSettings(Options& config);
  // `outputs` are the names of the model's outputs. There must be a `loss`.
  TotalLoss read(const std::vector<std::string>& outputs) const;

  std::optional<Setting> loss;
  std::optional<Setting> loss_weights;
  std::optional<Setting> class_weight;
};

// Adds the losses to the step and returns their sum. Each of `outputs` gets its built-in loss and its sample weights.
Expr add_total_loss(const TotalLoss& total_loss, std::vector<ModelOutput>& outputs, StepGraph& step);

// The sample weights that the data has for an output, if any. A `sample_weight` that the user assigns where the data
// has none is an ordinary value.
Expr sample_weight_of(const StepGraph& step, const std::string& output);

}  // namespace tapdbg
