#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "tapdbg/graph/graph.h"
#include "tapdbg/lang/function.h"
#include "tapdbg/lang/name.h"

namespace tapdbg {

// What the names in an expression mean. A name that is not here is looked for in the parent.
class Scope {
 public:
  enum class Kind : uint8_t { user, builtin };

  explicit Scope(const Scope* parent = nullptr, Kind kind = Kind::user) : parent_(parent), kind_(kind) {}

  // Each of these replaces an earlier meaning.
  void define(const Name& name, Expr value);
  // For a value whose nodes are made only if someone asks. `listed` names are the ones that patterns match.
  void define_lazily(const Name& name, std::function<Expr()> make, bool listed = true);
  void define_function(const std::string& name, Function function) { functions_[name] = std::move(function); }

  bool knows(const std::string& name) const;
  Expr find(const std::string& name) const;          // Nothing if it is unknown.
  const Name* facts(const std::string& name) const;  // Null if it is unknown.
  const Function* find_function(const std::string& name) const;
  // The part that no name of the user hides.
  const Scope& builtins() const { return kind_ == Kind::builtin || parent_ == nullptr ? *this : parent_->builtins(); }

  // In the order of their definitions.
  std::vector<Name> names() const;
  std::vector<std::string> function_names() const;
  // "did you mean ...?"
  std::string suggestion(const std::string& name) const;

 private:
  struct Binding {
    Name name;
    std::function<Expr()> make;
    bool listed;
    size_t order;
    mutable Expr value;
  };

  const Scope* parent_;
  Kind kind_;
  std::unordered_map<std::string, Binding> bindings_;
  std::unordered_map<std::string, Function> functions_;
  size_t definitions_ = 0;
};

// The functions that every expression has.
const Scope& builtin_functions();

}  // namespace tapdbg
