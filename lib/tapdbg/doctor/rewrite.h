#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tapdbg/config/config.h"
#include "tapdbg/doctor/hypothesis.h"
#include "tapdbg/graph/graph.h"

// From a node of a step's graph back to the expression of the config that made it.
namespace tapdbg {

// Puts `pattern` in the place of the operation of that origin. In it `$0`, `$1` and so on are the operands, `$2...` is
// all from that one on, `$o` the operator or function, and `$$` the whole. Empty if no expression has the operation, or
// it lacks such an operand.
Remedy rewrite_operation(const Config& config, const Origin& origin, std::string_view pattern);
inline Remedy rewrite_node(const Config& config, Expr node, std::string_view pattern) {
  return rewrite_operation(config, *node->origin, pattern);
}

// The key of that expression.
std::optional<std::string> key_of_node(const Config& config, Expr node);
// The operation as it is written there.
std::optional<std::string> text_of_node(const Config& config, Expr node);

}  // namespace tapdbg
