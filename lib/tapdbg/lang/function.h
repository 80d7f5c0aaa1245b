#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tapdbg/graph/graph.h"

namespace tapdbg {

class Call;

// A function that expressions can call.
struct Function {
  // "x|input" is the parameter x, whose keyword may also be `input`. A last one of "..." takes any number of further
  // positional arguments.
  std::vector<std::string> parameters;
  std::function<Expr(const Call&)> build;
  // In place of `build`, for a function with several results, such as `split`.
  std::function<std::vector<Expr>(const Call&)> build_list;
  std::vector<std::string> result_names;  // As in `top_k(x, 3).indices`.
};

}  // namespace tapdbg
