#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/gradients.h"
#include "tapdbg/lang/scope.h"
#include "tapdbg/nn/spread.h"
#include "tapdbg/nn/tally.h"
#include "tapdbg/nn/variables.h"
#include "tapdbg/plan/plan.h"

namespace tapdbg {

// What makes one step's graph differ from another's.
struct StepVariant {
  Phase phase = Phase::train;
  int64_t batch_size = 1;
  uint64_t skipped = 0;  // Bit i: the i-th `minimize` does not run in this step, because of its `every`.

  bool operator==(const StepVariant&) const = default;
};

struct NamedExpr {
  std::string name;
  Expr value;
};

// As `adapt` in Keras: two variables, with an element for each feature, to set from the training rows before step 1.
struct Adaptation {
  Expr source;
  Shape features;  // Broadcasts to the source's shape.
  Expr centre;
  Expr width;
  std::pair<double, double> (*summarize)(const Spread&);
};

// Says that `labels` must hold whole numbers from 0 to below `classes`; or, with no classes, numbers from 0 to 1.
struct LabelRule {
  Expr labels;
  int64_t classes = 0;
  std::optional<double> ignored;
};

// A state that a stateful layer carries from batch to batch.
struct CarriedState {
  std::string name;  // Of the variable that keeps it between training steps.
  std::string place;
  Expr start;  // An input, which the trainer fills.
  Expr end;
};

// The whole of one step (preprocessing, forward, loss, gradients, optimizer) as a graph with names.
struct StepGraph {
  StepGraph(Variables& shared, StepVariant kind, uint64_t run_seed, std::shared_ptr<Tensor> draw_counter);

  // Gives `value` a name, and returns what the name stands for: the value, unless it is overridden. A value
  // that is not a variable's, and whose first axis is as long as the batch, has that as its batch axis unless said.
  Expr define(Name name, Expr value);
  // As define, for a name that the user chose, and that must be new.
  Expr assign(const std::string& name, Expr value, const std::string& where, Name::Role role = Name::Role::value) {
    return assign({.text = name, .role = role, .place = where}, value);
  }
  Expr assign(const Name& name, Expr value);
  void require_new(const std::string& name, const std::string& where) const;

  // A variable as the step finds it.
  Expr variable(const Variables::Declaration& declaration);
  // Its value so far, and a change to that. Only training steps keep their changes.
  Expr latest(Expr variable) const;
  void change(Expr variable, Expr value);

  // Which of `fields` a node is, if any.
  std::optional<size_t> field_of(Expr node) const;

  Variables& variables;
  StepVariant variant;
  uint64_t seed;
  Graph graph;
  Scope names;
  bool hides_temporaries = false;  // Patterns then leave out the names whose last part starts with an underscore.
  std::map<std::string, Tensor> overrides;         // Values that names are given from outside.
  std::function<Expr(Expr)> adjust_learning_rate;  // Applied to each optimizer's, if a callback lowers it.

  // Inputs: the batch as it is stored (nothing if the run has no data), and the means of the last whole epoch.
  std::vector<NamedExpr> fields;  // As Data::fields() lists them.
  std::vector<Expr> per_step;
  Expr rows;
  std::vector<Expr> epoch_inputs;

  // Every step tests the `checked` values for NaN and infinity. If one fails, blame starts from the first of
  // `blame_roots` that is not finite. Those include values, such as gradients, whose fault would reach a checked one.
  std::vector<Expr> blame_roots;
  std::vector<Expr> checked;

  bool finished = false;  // Nodes added from here on are watches, which change no state even if they call a model.
  std::vector<Update> updates;
  std::vector<NamedExpr> means;  // Scalars to average over an epoch: minimized losses first, then metrics.
  std::vector<Tally> tallies;    // The metrics that are not such means.
  std::vector<NamedExpr> prints;
  std::vector<Adaptation> adaptations;
  std::vector<CarriedState> carried;
  std::vector<LabelRule> label_rules;
  std::vector<std::string> warnings;
  // The error of a statement that failed on the overrides. It is reported only if a value of that statement is wanted.
  std::optional<InputError> deferred_error;
  std::deque<Gradients> gradients;

 private:
  std::unordered_map<std::string, Expr> variable_nodes_;
  std::unordered_map<size_t, size_t> update_by_node_;
};

}  // namespace tapdbg
