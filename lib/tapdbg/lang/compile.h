#pragma once

#include <map>
#include <string>

#include "tapdbg/graph/graph.h"
#include "tapdbg/lang/scope.h"
#include "tapdbg/lang/syntax.h"

namespace tapdbg {

// Adds an expression's nodes to a graph. An error shows the expression with a caret.
Expr compile(const Expression& expression, const Scope& scope, Graph& graph);

// The same for a line of a formula, which has names of its own.
using Locals = std::map<std::string, Value>;
Value compile_line(const Expression& expression, const Locals& locals, const Scope& scope, Graph& graph);

}  // namespace tapdbg
