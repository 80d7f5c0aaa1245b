#include "tapdbg/keras/operations.h"

#include <algorithm>
#include <map>
#include <set>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/lang/prefixes.h"
#include "tapdbg/nn/functions.h"
#include "tapdbg/nn/layer.h"

namespace tapdbg {
namespace {

const std::map<std::string, std::string>& operator_signs() {
  static const std::map<std::string, std::string> kSigns{
      {"add", "+"}, {"subtract", "-"}, {"multiply", "*"}, {"divide", "/"}, {"true_divide", "/"}};
  return kSigns;
}

std::string function_named(KerasObject& object) {
  static const std::map<std::string, std::string> kOtherNames{{"all_close", "allclose"},
                                                              {"is_in", "isin"},
                                                              {"search_sorted", "searchsorted"},
                                                              {"batch_norm", "batch_normalization"},
                                                              {"layer_norm", "layer_normalization"},
                                                              {"rms_norm", "rms_normalization"},
                                                              {"truediv", "true_divide"},
                                                              {"getitem", "get_item"}};
  std::string name = keras_snake_case(object.kind());
  if (object.kind().ends_with("OpLambda")) {  // "math.truediv".
    name = object.take("function").get<std::string>();
    name.erase(0, name.rfind('.') + 1);
  }
  return kOtherNames.contains(name) ? kOtherNames.at(name) : name;
}

std::string subscript(const Json& key) {
  if (key.is_null()) return "None";
  if (!key.is_object()) return literal(key);
  if (key.value("class_name", Json()) == "__ellipsis__") return "...";
  const Json& slice = key.contains("config") ? key.at("config") : key;
  const auto part = [&](const char* name) { return slice.at(name).is_null() ? "" : literal(slice.at(name)); };
  return fmt::format("{}:{}{}{}", part("start"), part("stop"), slice.at("step").is_null() ? "" : ":", part("step"));
}

std::string subscripts(const CallArgument& key) {
  if (key.source) return key.expression();
  if (key.items.empty() && !key.constant.is_array()) return subscript(key.constant);
  std::vector<std::string> parts;
  parts.reserve(key.items.size());
  for (const CallArgument& item : key.items)
    parts.push_back(item.source ? item.expression() : subscript(item.constant));
  for (const Json& item : key.constant) parts.push_back(subscript(item));
  return join(parts);
}

// An argument that changes nothing, whether or not the function here has it.
bool is_idle(const CallArgument& argument) {
  if (argument.source || !argument.items.empty()) return false;
  if (argument.key == "name") return true;
  if (argument.is_none()) return argument.key != "axis";
  return argument.constant == false && (argument.key == "sparse" || argument.key == "rms_scaling");
}

}  // namespace

bool is_operation(const KerasObject& object) {
  if (object.by_keras2()) return object.kind() == "TFOpLambda" || object.kind() == "SlicingOpLambda";
  // A legacy file has no modules, but nearly every layer has `trainable`, and the rest have a dtype.
  if (object.module().empty())
    return !object.has("trainable") && !(object.has("dtype") && layers().find(object.kind()));
  return object.module().starts_with("keras.src.ops");
}

KerasOperation translate_operation(KerasObject& object) {
  static const std::set<std::string> kListed{"split",   "array_split", "hsplit",  "vsplit",  "dsplit",
                                             "unstack", "top_k",       "moments", "meshgrid"};
  KerasOperation operation{function_named(object)};
  const std::string& name = operation.function;
  operation.gives_list = kListed.contains(name);
  if (name != "get_item" && !operator_signs().contains(name)) {
    // TensorFlow's functions always need their prefix, and Keras's where the plain name means something else.
    const std::string prefixed = (object.by_keras2() ? "tf." : "ops.") + name;
    if (resolve_function(network_functions(), prefixed) == nullptr) object.refuse("the operation " + name);
    if (object.by_keras2() || network_functions().find_function(prefixed) != nullptr) operation.function = prefixed;
  }
  object.ignore({"name", "trainable"});
  for (const std::string& option : object.options()) {
    Json value = object.take(option);
    // Some versions give every operation the dtype of a layer.
    const bool of_a_layer = option == "dtype" && (value.is_object() || object.by_keras2());
    if (!of_a_layer) operation.keywords.push_back({.key = option, .constant = std::move(value)});
  }
  return operation;
}

std::string operation_expression(const KerasOperation& operation, const CallArgument& call, const KerasObject& object) {
  const std::string& name = operation.function;
  std::vector<CallArgument> arguments = call.items;
  arguments.insert(arguments.end(), operation.keywords.begin(), operation.keywords.end());
  std::erase_if(arguments, [](const CallArgument& argument) { return !argument.key.empty() && is_idle(argument); });
  if (name == "get_item" || operator_signs().contains(name)) {
    if (arguments.size() != 2) throw InputError("its operation {} has {} arguments", name, arguments.size());
    if (arguments[0].key == "x2") std::swap(arguments[0], arguments[1]);
    const std::string left = arguments[0].expression();
    if (name == "get_item") return fmt::format("{}[{}]", left, subscripts(arguments[1]));
    return fmt::format("{} {} {}", left, operator_signs().at(name), arguments[1].expression());
  }

  const std::vector<std::string>& parameters = resolve_function(network_functions(), name)->parameters;
  std::vector<std::string> texts;
  for (const CallArgument& argument : arguments) {
    if (argument.key == "subscripts") {
      texts.insert(texts.begin(), argument.expression());
    } else if (argument.key.empty()) {
      texts.push_back(argument.expression());
    } else if (std::ranges::count(parameters, argument.key) > 0) {
      texts.push_back(fmt::format("{}={}", argument.key, argument.expression()));
    } else if (argument.key != "dtype" || argument.constant != "float32") {
      object.refuse(fmt::format("the operation {} with the argument '{}'", name, argument.key));
    }
  }
  return fmt::format("{}({})", name, join(texts));
}

}  // namespace tapdbg
