#include "tapdbg/lang/prefixes.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <numbers>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/graph/ops.h"

namespace tapdbg {

std::optional<PrefixedName> split_prefix(std::string_view text) {
  static const std::map<std::string_view, std::string_view> libraries{
      {"ops", "ops"}, {"keras", "keras"}, {"np", "np"},        {"numpy", "np"},
      {"jnp", "np"},  {"math", "np"},     {"tf", "tf"},        {"tensorflow", "tf"},
      {"K", "K"},     {"backend", "K"},   {"losses", "keras"}, {"activations", "keras"}};
  // These only group the functions of a library.
  constexpr std::array kGroups{"math", "nn", "linalg", "image", "random", "numpy", "config", "dtypes"};
  std::string_view library;
  for (size_t dot = text.find('.'); dot != std::string_view::npos; dot = text.find('.')) {
    const std::string_view word = text.substr(0, dot);
    text.remove_prefix(dot + 1);
    if (!library.empty() && std::ranges::find(kGroups, word) != kGroups.end()) continue;
    if (!libraries.contains(word)) return std::nullopt;
    library = libraries.at(word);
  }
  return library.empty() ? std::nullopt : std::optional(PrefixedName{library, text});
}

const Function* resolve_function(const Scope& scope, const std::string& text) {
  const std::optional<PrefixedName> prefixed = split_prefix(text);
  if (!prefixed) return scope.find_function(text);
  const auto [library, name] = *prefixed;
  const Scope& builtins = scope.builtins();
  if (const Function* own = builtins.find_function(fmt::format("{}.{}", library, name))) return own;
  // These two often differ from keras.ops under the same name, so only what is listed for them counts.
  return library == "tf" || library == "K" ? nullptr : builtins.find_function(std::string(name));
}

std::string suggest_function(const Scope& scope, const std::string& text) {
  const std::optional<PrefixedName> prefixed = split_prefix(text);
  const bool listed_only = prefixed && (prefixed->library == "tf" || prefixed->library == "K");
  const std::string prefix = listed_only ? fmt::format("{}.", prefixed->library) : "";
  const std::string name(prefixed ? prefixed->name : text);
  if (listed_only && scope.find_function(name) != nullptr)
    return fmt::format("ops.{} exists, with the arguments of keras.ops", name);
  std::vector<std::string> known = scope.function_names();
  std::erase_if(known, [&](const std::string& other) {
    return listed_only ? !other.starts_with(prefix) : other.starts_with('_') || other.find('.') != std::string::npos;
  });
  return suggest(prefix + name, known);
}

std::optional<Value> named_constant(Graph& graph, std::string_view text) {
  const std::optional<PrefixedName> prefixed = split_prefix(text);
  const std::string_view name = prefixed ? prefixed->name : text;
  if (name == "pi") return constant(graph, std::numbers::pi);
  if (name == "inf" || name == "Infinity") return constant(graph, std::numeric_limits<double>::infinity());
  if (name == "nan" || name == "NaN") return constant(graph, std::numeric_limits<double>::quiet_NaN());
  if (prefixed && name == "e") return constant(graph, std::numbers::e);
  if (prefixed && name == "newaxis") return Value();
  constexpr std::array kTypes{"bool", "float", "bfloat", "int", "uint"};
  const std::string_view stem = prefixed ? name.substr(0, name.find_first_of("0123456789")) : name;
  if (std::ranges::find(kTypes, stem) == kTypes.end()) return std::nullopt;
  return Value::of_text(std::string(name));
}

}  // namespace tapdbg
