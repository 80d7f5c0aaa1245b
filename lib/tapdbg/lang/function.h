#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tapdbg/lang/value.h"

namespace tapdbg {

class Call;

// A function that expressions can call.
struct Function {
  // "..." takes all further arguments without a name, and "**" those whose names are not listed.
  std::vector<std::string> parameters;
  std::function<Value(const Call&)> build;
};

}  // namespace tapdbg
