#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/base/code.h"
#include "tapdbg/base/error.h"

namespace tapdbg {

inline constexpr size_t kMaxExpressionLength = size_t{1} << 20;
inline constexpr int kMaxExpressionDepth = 256;

// A node of a parsed expression.
struct Syntax {
  enum class Kind : uint8_t {
    number,
    boolean,
    text,
    name,
    none,
    ellipsis,
    list,
    call,         // Its children are the arguments.
    operation,    // One child or two.
    conditional,  // The three parts of `a if b else c`.
    attribute,    // Of its child. After a name, an attribute is part of that name.
    index,        // The tensor, then the subscripts.
    slice,        // Start, stop and step, each of which may be none.
  };

  Kind kind = Kind::none;
  std::string text;  // The name, the operator, or the content of the quotes.
  double number = 0;
  size_t begin = 0;  // The place that a caret should mark.
  size_t end = 0;
  std::vector<Syntax> children;
  std::string keyword;  // Of an argument, if it has one.
  int depth = 1;
  bool has_comma = false;  // Of an index.
};

// An error that already shows its place in an expression.
class ExpressionError : public InputError {
 public:
  using InputError::InputError;
};

// Returns `work()`, and starts with `place` any error of it that does not yet say where it is.
template <typename Work>
auto with_errors_at(const std::string& place, const Work& work) {
  try {
    return work();
  } catch (const ExpressionError&) {
    throw;
  } catch (const InputError& error) {
    throw ExpressionError("{}: {}", place, error.what());
  }
}

// A parsed expression or assignment.
struct Expression {
  // `where` starts each error: a config key, or a flag.
  static Expression parse(std::string text, std::string where);
  // Requires "name = ...", or a bare print(), which assigns nothing. If `dotted`, the name may be as x.photo.
  static Expression parse_assignment(std::string text, std::string where, bool dotted = false);
  static Expression parse_either(std::string text, std::string where);

  // The text, and under it carets at [begin, end).
  std::string excerpt(size_t begin, size_t end) const;
  [[noreturn]] void fail(size_t begin, size_t end, std::string_view message) const;
  [[noreturn]] void fail(const Syntax& at, std::string_view message) const { fail(at.begin, at.end, message); }

  // The names that it reads, each once.
  std::vector<std::string> names() const;

  std::string text;
  std::string where;
  std::string assigned;  // Empty unless it is an assignment.
  Syntax root;
  std::optional<Code> code;  // From a last comment such as "# train.py:21".
  bool is_builtin = false;   // A line of a formula, whose errors are shown at the call that the user wrote.
};

// Whether `text` could be assigned to: letters, digits and underscores, and no word of the language.
bool is_identifier(std::string_view text);
// That, or several parts with dots between them, of which the later ones may be numbers: tower.0.weight.
bool is_dotted_name(std::string_view text);

}  // namespace tapdbg
