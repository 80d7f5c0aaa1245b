#pragma once

#include <functional>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/config/setting.h"

namespace tapdbg {

// What an import has to tell. It goes on past what it cannot take, so that one message lists all of it.
struct Remarks {
  std::vector<std::string> unsupported;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
  bool by_keras2 = false;  // Some names meant other things there.
};

// A layer, loss or other object as Keras serializes it: a name, or a class with its options. Options are taken out as
// they are translated, and finish() refuses the rest, so an option that a later Keras adds is never silently dropped.
class KerasObject {
 public:
  // `owner` starts each remark: "layer 'stem'".
  KerasObject(const Json& serialized, std::string owner, Remarks& remarks);
  KerasObject part(const Json& serialized) const { return {serialized, owner_, *remarks_}; }

  // The name of the class or function. A user's own class has its module in front, so it passes for none of Keras's.
  const std::string& kind() const { return kind_; }
  bool has(const std::string& option) const { return options_.contains(option); }

  // Whether the file has a class with its options, and not just a name or a function.
  bool is_class() const { return is_class_; }
  bool is_function() const { return is_function_; }
  const std::string& module() const { return module_; }  // Empty in a legacy file.
  std::vector<std::string> options() const;              // Those that have not been taken.

  bool by_keras2() const { return remarks_->by_keras2; }

  Json take(const std::string& option, const Json& fallback = nullptr);
  // Moves an option to `target`, unless it is null or `usual`.
  void pass(Json& target, const std::string& option, const Json& usual = nullptr);
  void ignore(std::initializer_list<const char*> options);

  void refuse(std::string_view what) const;
  void refuse_option(std::string_view option, const Json& value) const;
  void warn(std::string_view what) const;
  // Refuses each option that is still there and turned on.
  void finish() const;

 private:
  std::string kind_;
  std::string module_;
  bool is_class_ = false;
  bool is_function_ = false;
  Json options_ = Json::object();
  std::string owner_;
  Remarks* remarks_;
};

// A number or nested list of numbers as part of an expression. No text from a file gets into one any other way.
std::string literal(const Json& numbers);

// Why `read` does not take a value as part of a config, if it does not.
std::optional<std::string> fault_in(const Json& value, const std::function<void(const Setting&)>& read);

// "relu" is short for {"type": "relu"}.
Json shortened(const Json& typed);

// Letters, digits and underscores, as near as can be to `name`.
std::string fit_for_expressions(std::string_view name);

// "MeanSquaredError" and "mean_squared_error" are one thing to tapdbg. Keras also names HDF5 groups by this rule.
std::string keras_snake_case(std::string_view name);

}  // namespace tapdbg
