#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tapdbg/base/code.h"
#include "tapdbg/lang/syntax.h"
#include "tapdbg/nn/layer.h"
#include "tapdbg/nn/optimizers.h"
#include "tapdbg/nn/total_loss.h"

// The statements of a step.
namespace tapdbg {

// y_pred = the only model, applied to x.
struct Predict {};

// An assignment whose value is the output of a module, and so counts as a layer's.
struct ModuleOutput {
  Expression value;
};

// Gives a parameter or a buffer a new value.
struct Change {
  std::string variable;
  Expression value;
};

// Gradients and an update in one.
struct Minimize {
  std::string key;
  std::string loss;
  std::vector<std::string> models;
  Optimizer optimizer;
  int64_t every = 1;
};

// The same in two, as scripts have it. Both name weights by patterns.
struct Backward {
  std::string key;
  std::string loss;
  std::vector<std::string> weights;
  bool accumulate = false;  // Adds to the gradients so far, which may be those that the last step left.
  std::optional<Code> code;
};

struct Optimize {
  std::string key;
  std::vector<std::string> weights;
  std::string name;  // In `optimizers`. Empty for the config's `optimizer`.
  Optimizer optimizer;
  std::vector<std::pair<std::string, Expression>> gradients;  // In place of some weights' own.
  std::optional<Expression> scale;                            // Of all gradients.
  std::optional<Code> code;
};

// An Expression here is an assignment.
using Statement =
    std::variant<Expression, ModuleOutput, Layer, Change, Predict, TotalLoss, Minimize, Backward, Optimize>;

// What statements may refer to.
struct StatementContext {
  std::vector<std::string> models;
  std::map<std::string, Optimizer> optimizers;  // The config's `optimizer` has the empty name.
};

std::vector<Statement> read_statements(const Setting& list, const StatementContext& context);
// The JSON Schema of one.
std::string statement_schema();

}  // namespace tapdbg
