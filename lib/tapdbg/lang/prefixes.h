#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tapdbg/lang/scope.h"

// Names with the prefix of a Python module, such as tf.math.log or np.pi.
namespace tapdbg {

struct PrefixedName {
  // "ops", "np", "tf" or "K"; or "keras", for keras.losses and the like. Built-in functions that only one library
  // has, or that mean something else there, are listed as LIBRARY.NAME.
  std::string_view library;
  std::string_view name;
};
std::optional<PrefixedName> split_prefix(std::string_view text);

// A user's own function comes first. A name with a prefix always means a built-in one.
const Function* resolve_function(const Scope& scope, const std::string& text);
// "did you mean ...?"
std::string suggest_function(const Scope& scope, const std::string& text);

// pi, np.inf, tf.newaxis, tf.float32 and the like.
std::optional<Value> named_constant(Graph& graph, std::string_view text);

}  // namespace tapdbg
