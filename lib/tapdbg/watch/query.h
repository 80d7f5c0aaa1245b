#pragma once

#include <string>
#include <variant>
#include <vector>

#include "tapdbg/lang/syntax.h"
#include "tapdbg/nn/step_graph.h"
#include "tapdbg/watch/history.h"

namespace tapdbg {

// One value that someone wants from a step. It can be added to any variant of the step's graph.
struct Query {
  struct Print {
    size_t position;  // Among the step's own.
  };
  struct Inner {
    Expression expression;
    size_t position;  // Among the prints in it.
  };

  // An expression. The step serves to learn what it depends on.
  static Query parse(const std::string& text, const std::string& where, StepGraph& step);
  // An expression under any label, after each print() in it.
  static std::vector<Query> labelled(std::string_view label, const std::string& text, const std::string& where,
                                     StepGraph& step);
  // What a watch means: an expression if it parses and its names resolve, else every name that it matches as a pattern.
  // Any print() in it comes first.
  static std::vector<Query> resolve(const std::string& text, const std::string& where, StepGraph& step);
  // Each print() in the step's own statements. Call it before any other query is added to the step.
  static std::vector<Query> prints_of(const StepGraph& step);

  // Its uses of history are appended to `history`, which must start empty.
  Expr add_to(StepGraph& step, std::vector<HistoryCall>& history) const;
  // Nothing if it has no meaning in that step.
  Expr add_if_possible(StepGraph& step) const;

  std::string label;
  std::variant<std::string, Expression, Print, Inner> what;  // The first is a name.
  bool per_epoch = false;  // It reads an epoch's means, so it is known only once the epoch has ended.
  int64_t memory = 0;      // How many steps (or epochs) back it looks: 0, a number, or kWholeRun.

  static constexpr int64_t kWholeRun = int64_t{1} << 60;
};

// The length of the "label=" that starts a watch, or 0.
size_t label_length(std::string_view text);
bool may_be_pattern(std::string_view text);

// Nothing for a gradient that would have to pass through a host function which has none.
Expr find_if_possible(const Scope& names, const std::string& name);

// The listed names that fit a pattern, each thing once.
std::vector<std::string> matching_names(const Scope& names, std::string_view pattern);

}  // namespace tapdbg
