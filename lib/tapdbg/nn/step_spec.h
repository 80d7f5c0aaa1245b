#pragma once

#include <string>
#include <variant>
#include <vector>

#include "tapdbg/lang/syntax.h"
#include "tapdbg/nn/losses.h"
#include "tapdbg/nn/metrics.h"
#include "tapdbg/nn/model.h"
#include "tapdbg/nn/optimizers.h"
#include "tapdbg/nn/statements.h"

namespace tapdbg {

// An entry of `inputs`, `parameters` or `buffers`.
struct NamedShape {
  std::string name;  // As expressions spell it.
  std::string key;
  Shape shape;  // An input's is that of one sample, with -1 for any size.
};

// What one training step does. `model`, `loss` and `optimizer` are read into the same form as `models` and `step`.
struct StepSpec {
  static constexpr size_t kMostMinimizes = 64;

  std::vector<NamedShape> inputs;
  std::vector<NamedShape> parameters;
  std::vector<NamedShape> buffers;
  std::vector<Model> models;
  std::vector<std::string> output_names;  // Of the only `model`: as `outputs` has them, or else its last layer's.
  std::vector<Statement> statements;
  std::optional<std::vector<Statement>> test_statements;  // For validation and probes, if they have their own.
  std::vector<std::pair<std::string, Setting>> aliases;
  std::shared_ptr<const CodeLines> code_lines;
  std::vector<Metric> metrics;

  template <typename T>
  std::vector<const T*> all() const {
    std::vector<const T*> found;
    for (const Statement& statement : statements)
      if (const T* one = std::get_if<T>(&statement)) found.push_back(one);
    return found;
  }
  bool is_empty() const { return models.empty() && statements.empty(); }
  std::vector<std::string> loss_names() const;  // Of all that are minimized, each once.
  bool trains() const { return !loss_names().empty(); }
  // Null for any other kind. The only loss serves every key.
  const Loss* builtin_loss(const std::string& output = "") const;
  // What follows y_pred, y_true and loss in the names of each output. A lone output's is empty.
  std::vector<std::string> output_keys() const {
    return output_names.size() > 1 ? output_names : std::vector{std::string()};
  }
};

// Reads the keys of a config that describe the step.
StepSpec read_step_spec(Options& config);

// The JSON Schemas that those keys refer to, as the members of "$defs".
std::string step_schema_definitions();

}  // namespace tapdbg
