#pragma once

#include "tapdbg/graph/graph.h"
#include "tapdbg/lang/scope.h"
#include "tapdbg/lang/syntax.h"

namespace tapdbg {

// Adds an expression's nodes to a graph. An error shows the expression with a caret.
Expr compile(const Expression& expression, const Scope& scope, Graph& graph);

}  // namespace tapdbg
