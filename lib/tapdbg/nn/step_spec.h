#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "tapdbg/lang/syntax.h"
#include "tapdbg/nn/losses.h"
#include "tapdbg/nn/metrics.h"
#include "tapdbg/nn/model.h"
#include "tapdbg/nn/optimizers.h"

namespace tapdbg {

// y_pred = the only model, applied to x.
struct Predict {};

// loss = a config's `loss`: a built-in one, or an expression.
struct Score {
  std::variant<Loss, Expression> terms;
  std::map<int64_t, double> class_weight;
};

struct Minimize {
  std::string key;
  std::string loss;
  std::vector<std::string> models;
  Optimizer optimizer;
  int64_t every = 1;
};

// An Expression here is an assignment.
using Statement = std::variant<Expression, Predict, Score, Minimize>;

// What one training step does. `model`, `loss` and `optimizer` are read into the same form as `models` and `step`.
struct StepSpec {
  static constexpr size_t kMostMinimizes = 64;

  std::vector<Model> models;
  std::vector<Statement> statements;
  std::vector<Metric> metrics;

  template <typename T>
  std::vector<const T*> all() const {
    std::vector<const T*> found;
    for (const Statement& statement : statements)
      if (const T* one = std::get_if<T>(&statement)) found.push_back(one);
    return found;
  }
  const Loss* builtin_loss() const;  // Null for any other kind.
};

// Reads the keys of a config that describe the step.
StepSpec read_step_spec(Options& config);

// The JSON Schemas that those keys refer to, as the members of "$defs".
std::string step_schema_definitions();

}  // namespace tapdbg
