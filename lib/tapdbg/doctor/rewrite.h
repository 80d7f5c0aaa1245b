#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/config/config.h"
#include "tapdbg/doctor/hypothesis.h"
#include "tapdbg/graph/graph.h"

// From a node of a step's graph back to the expression of the config that made it.
namespace tapdbg {

// Puts `pattern` in the place of the operation of that origin. In it `$0`, `$1` and so on are the operands, `$2...` is
// all from that one on, `$o` the operator or function, and `$$` the whole.
struct OperationEdit {
  Origin origin;
  std::string pattern;
};

// Edits of one expression must be made in one call. One is left out if no expression has its operation, or that lacks
// an operand of the pattern.
Remedy rewrite_operations(const Config& config, const std::vector<OperationEdit>& edits);
inline Remedy rewrite_operation(const Config& config, const Origin& origin, std::string_view pattern) {
  return rewrite_operations(config, {{origin, std::string(pattern)}});
}
inline Remedy rewrite_node(const Config& config, Expr node, std::string_view pattern) {
  return rewrite_operation(config, *node->origin, pattern);
}

// The key of that expression.
std::optional<std::string> key_of_node(const Config& config, Expr node);
// The operation as it is written there.
std::optional<std::string> text_of_node(const Config& config, Expr node);

}  // namespace tapdbg
