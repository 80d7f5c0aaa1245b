#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/config/options.h"
#include "tapdbg/nn/losses.h"
#include "tapdbg/nn/step_graph.h"

namespace tapdbg {

// One output of the model, in one step.
struct ModelOutput {
  std::string key;             // Empty for a lone output. Its tensors are y_true[.key] and y_pred[.key].
  const Loss* loss = nullptr;  // Its built-in loss, if it has one.
  Expr mask;                   // Which of its time steps count, if not all do.
  Expr sample_weight;          // Class weights included, in training. Only `weighted_metrics` use it.
};

class MetricInputs;

// How a metric is computed. It has one of the two functions.
struct MetricFormula {
  std::function<Expr(const MetricInputs&)> values;  // To be averaged; usually one for each sample.
  std::function<Tally(const MetricInputs&)> tally;
  std::optional<bool> higher_is_better = true;  // Unknown for an expression.
  std::optional<double> ignored_class;          // Its samples have no weight, wherever there are weights or a mask.
};

struct Metric {
  std::string name;
  MetricFormula formula;
  Setting setting;
  std::optional<std::string> output;  // Its key. None for an expression that names several outputs' tensors itself.
  bool weighted = false;
};

// The keys `metrics` and `weighted_metrics`. Each is a list for every output, or an object by output.
class MetricSettings {
 public:
  explicit MetricSettings(Options& config);
  // A lone output's name stays out of the metrics' names. A custom step has no outputs to name.
  std::vector<Metric> read(const std::vector<std::string>& output_names) const;

 private:
  std::optional<Setting> plain_;
  std::optional<Setting> weighted_;
};

std::string metric_schema();

// Names each metric's value for the batch, and adds it to the step's means or tallies. An output that is not in
// `outputs` has no mask and no weights.
void add_metrics(const std::vector<Metric>& metrics, const std::vector<ModelOutput>& outputs, StepGraph& step);

// One of the two tensors that a loss or a metric compares. `where` starts the error if the step lacks it.
Expr compared_tensor(const StepGraph& step, const std::string& name, const std::string& where);

}  // namespace tapdbg
