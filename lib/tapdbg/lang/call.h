#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/graph/arrays.h"
#include "tapdbg/lang/scope.h"
#include "tapdbg/lang/syntax.h"

namespace tapdbg {

// The arguments of one call, by the names of the function's parameters. None counts as not given.
class Call {
 public:
  struct Argument {
    const Syntax* syntax;
    Value value;
    std::string parameter;  // Set by the constructor.
  };

  Call(Graph& graph, const Expression& expression, const Syntax& syntax, const Function& function,
       std::vector<Argument> arguments);

  Graph& graph() const { return graph_; }
  // The name that the result is assigned to, if the call is the whole right side.
  std::string assigned() const { return &syntax_ == &expression_.root ? expression_.assigned : ""; }

  bool has(std::string_view name) const { return find(name) != nullptr; }
  bool is_none(std::string_view name) const;  // Given as None, for where that is not the default.
  const Value& value(std::string_view name) const { return require(name).value; }
  Expr tensor(std::string_view name) const;
  Expr tensor(std::string_view name, double fallback) const;
  Expr x() const { return tensor("x"); }
  std::vector<Expr> tensors(std::string_view name) const;  // A list of them.
  std::vector<Expr> rest() const;                          // What "..." took.

  // These must be known when the graph is built.
  double number(std::string_view name, std::optional<double> fallback = std::nullopt) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;
  std::vector<int64_t> integers(std::string_view name) const;  // One, or a list.
  bool flag(std::string_view name, bool fallback = false) const;
  std::string text(std::string_view name) const;
  // The position of a text among `choices`, of which the first is the default. Letter case does not count.
  size_t choice(std::string_view name, const std::vector<std::string>& choices) const;
  std::string json(std::string_view name) const;  // A number, a truth value, text or a list of numbers.

  // "axis", or else all axes of "x".
  Axes axes() const { return has("axis") ? integers("axis") : all_axes(x()); }

  const std::vector<Argument>& arguments() const { return arguments_; }

 private:
  std::string parameter_for(const Syntax& argument, const Function& function) const;
  const Argument* find(std::string_view name) const;
  const Argument& require(std::string_view name) const;
  Expr tensor_of(const Argument& argument) const;

  Graph& graph_;
  const Expression& expression_;
  const Syntax& syntax_;
  std::vector<Argument> arguments_;
};

}  // namespace tapdbg
