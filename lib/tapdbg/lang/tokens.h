#pragma once

#include <string_view>
#include <vector>

#include "tapdbg/lang/syntax.h"

namespace tapdbg {

struct Token {
  enum class Kind : uint8_t { number, name, text, symbol, end };
  Kind kind;
  std::string_view text;  // With its quotes, for a text. `and`, `or` and `not` are symbols.
  size_t begin;
};

// The last token is the end.
std::vector<Token> tokenize(const Expression& expression);

}  // namespace tapdbg
