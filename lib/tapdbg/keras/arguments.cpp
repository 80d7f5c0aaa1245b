#include "tapdbg/keras/arguments.h"

#include <algorithm>
#include <limits>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

// [layer, call, output], and in Keras 2 the call's keywords after them.
bool is_tensor_address(const Json& value) {
  return value.is_array() && value.size() >= 3 && value.at(0).is_string() && value.at(1).is_number();
}

CallArgument tensor_at(const Json& address) {
  if (address.at(0) == "_CONSTANT_VALUE") return {.constant = address.at(2)};
  // Any other number stands for a call or an output that no layer has.
  const auto index = [](const Json& number) {
    constexpr uint32_t kNone = std::numeric_limits<int32_t>::max();
    return number.is_number() && !(number.is_number_integer() && number >= 0 && number < kNone)
               ? kNone
               : number.get<uint32_t>();
  };
  return {.source = TensorSource{address.at(0), index(address.at(1)), index(address.at(2))}};
}

const Json* first_address(const Json& value) {
  if (is_tensor_address(value)) return &value;
  if (!value.is_structured()) return nullptr;
  for (const Json& item : value)
    if (const Json* address = first_address(item)) return address;
  return nullptr;
}

// Text goes into an expression only as a word or an equation in quotes, which it cannot close.
std::string constant_expression(const Json& constant) {
  if (constant.is_null()) return "None";
  if (constant.is_string()) {
    const auto& text = constant.get_ref<const std::string&>();
    const auto is_plain = [](char c) {
      return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
             std::string_view("_,.-> ").find(c) != std::string_view::npos;
    };
    if (std::ranges::all_of(text, is_plain)) return fmt::format(R"("{}")", text);
  }
  if (!constant.is_array()) return literal(constant);
  std::vector<std::string> items(constant.size());
  std::ranges::transform(constant, items.begin(), constant_expression);
  return fmt::format("[{}]", join(items));
}

}  // namespace

std::vector<CallArgument*> CallArgument::leaves() {
  if (items.empty()) return is_none() ? std::vector<CallArgument*>() : std::vector{this};
  std::vector<CallArgument*> found;
  for (CallArgument& item : items)
    for (CallArgument* leaf : item.leaves()) found.push_back(leaf);
  return found;
}

std::string CallArgument::expression() const {
  if (source) return operand.text;
  if (items.empty()) return constant_expression(constant);
  std::vector<std::string> texts(items.size());
  std::ranges::transform(items, texts.begin(), &CallArgument::expression);
  return fmt::format("[{}]", join(texts));
}

CallArgument read_argument(const Json& value) {
  if (is_tensor_address(value)) return tensor_at(value);
  if (first_address(value) == nullptr) return {.constant = value};
  if (value.is_object() && value.value("class_name", Json()) == "__keras_tensor__") {
    CallArgument tensor = tensor_at(value.at("config").at("keras_history"));
    tensor.operand.rank = value.at("config").value("shape", Json()).size();
    return tensor;
  }
  CallArgument nest;
  for (const auto& [key, item] : value.items()) {
    nest.items.push_back(read_argument(item));
    if (value.is_object()) nest.items.back().key = key;
  }
  if (value.is_object()) std::ranges::sort(nest.items, {}, &CallArgument::key);
  return nest;
}

CallArgument read_call(const Json& node) {
  CallArgument call;
  Json keywords = Json::object();
  if (node.is_object() && node.contains("args")) {
    for (const Json& value : node.at("args")) call.items.push_back(read_argument(value));
    keywords = node.value("kwargs", keywords);
  } else if (const Json* address = first_address(node)) {  // Keras 2 repeats the keywords after each input.
    CallArgument first = read_argument(node);
    const bool alone = node.is_array() && first.items.size() == 1;  // It wraps a single input in a list.
    call.items.push_back(alone ? first.items.front() : first);
    if (address->size() > 3) keywords = address->at(3);
  }
  for (const auto& [keyword, value] : keywords.items()) {
    call.items.push_back(read_argument(value));
    call.items.back().key = keyword;
  }
  return call;
}

}  // namespace tapdbg
