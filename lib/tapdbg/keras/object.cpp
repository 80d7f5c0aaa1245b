#include "tapdbg/keras/object.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

bool is_keras_module(std::string_view module) {
  const std::string_view package = module.substr(0, module.find('.'));
  return package == "keras" || package == "tf_keras";
}

bool is_finite(const Json& value) {
  if (value.is_structured()) return std::all_of(value.begin(), value.end(), is_finite);
  return !value.is_number() || std::isfinite(value.get<double>());
}

std::string abridged(const Json& value) {
  if (value.is_number() && !is_finite(value)) return literal(value);
  constexpr size_t kLongest = 60;
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

}  // namespace

KerasObject::KerasObject(const Json& serialized, std::string owner, Remarks& remarks)
    : owner_(std::move(owner)), remarks_(&remarks) {
  if (!serialized.is_object() || !serialized.contains("class_name")) {
    kind_ = serialized.is_string() ? serialized.get<std::string>() : abridged(serialized);
    return;
  }
  // A build_config only repeats shapes, and Keras itself ignores how an inner model was compiled.
  static const std::set<std::string> kEnvelope{
      "class_name",     "config", "module",        "registered_name",  "build_config",
      "compile_config", "name",   "inbound_nodes", "shared_object_id", "__passive_serialization__"};
  for (const auto& [key, value] : serialized.items())
    if (!kEnvelope.contains(key)) refuse(fmt::format("the key {} beside its config", abridged(key)));
  const auto config = serialized.find("config");
  if (config != serialized.end() && config->is_string()) {
    kind_ = *config;
    is_function_ = true;
    return;
  }
  kind_ = serialized.at("class_name");
  if (config != serialized.end() && config->is_object()) options_ = *config;
  is_class_ = true;
  if (!serialized.contains("module")) return;
  module_ = serialized.at("module").is_string() ? serialized.at("module").get<std::string>() : "custom";
  if (!is_keras_module(module_)) kind_ = fmt::format("{}.{}", module_, kind_);
}

std::vector<std::string> KerasObject::options() const {
  std::vector<std::string> names;
  for (const auto& [option, value] : options_.items()) names.push_back(option);
  return names;
}

Json KerasObject::take(const std::string& option, const Json& fallback) {
  const auto found = options_.find(option);
  if (found == options_.end()) return fallback;
  Json value = std::move(*found);
  options_.erase(option);
  return value.is_null() ? fallback : value;
}

void KerasObject::pass(Json& target, const std::string& option, const Json& usual) {
  static const std::set<std::string> kLimits{"max_value", "min_value", "delta"};
  Json value = take(option, usual);
  if (value.is_number() && std::isinf(value.get<double>()) && kLimits.contains(option))  // JSON has no infinity.
    value = std::copysign(double{std::numeric_limits<float>::max()}, value.get<double>());
  if (!is_finite(value)) return refuse_option(option, value);
  if (value != usual) target[option] = std::move(value);
}

void KerasObject::ignore(std::initializer_list<const char*> options) {
  for (const char* option : options) options_.erase(option);
}

void KerasObject::refuse(std::string_view what) const {
  std::string line = fmt::format("{}: {}", owner_, what);
  if (std::ranges::count(remarks_->unsupported, line) == 0) remarks_->unsupported.push_back(std::move(line));
}

void KerasObject::refuse_option(std::string_view option, const Json& value) const {
  refuse(fmt::format("{} with {}={}", kind_, option, abridged(value)));
}

void KerasObject::warn(std::string_view what) const {
  remarks_->warnings.push_back(fmt::format("{}: {}", owner_, what));
}

void KerasObject::finish() const {
  for (const auto& [option, value] : options_.items())
    if (!value.is_null() && value != false) refuse_option(option, value);
}

std::string literal(const Json& numbers) {
  if (numbers.is_number()) return fmt::format("{}", numbers.get<double>());
  if (numbers.is_boolean()) return numbers == true ? "True" : "False";
  if (!numbers.is_array()) throw InputError("its config has {} where a number belongs", abridged(numbers));
  std::vector<std::string> items(numbers.size());
  std::ranges::transform(numbers, items.begin(), literal);
  return fmt::format("[{}]", join(items));
}

std::optional<std::string> fault_in(const Json& value, const std::function<void(const Setting&)>& read) {
  try {
    read(Setting::parse(json_of(value), "it"));
    return std::nullopt;
  } catch (const InputError& error) {
    const std::string_view option = error.place().substr(std::min<size_t>(3, error.place().size()));
    return fmt::format("{}{}{}", option, option.empty() ? "" : ": ", error.message());
  }
}

Json shortened(const Json& typed) { return typed.size() == 1 ? typed.at("type") : typed; }

std::string fit_for_expressions(std::string_view name) {
  std::string fit(name);
  std::ranges::replace_if(
      fit, [](char c) { return !is_digit(c) && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z'); }, '_');
  if (fit.empty() || is_digit(fit.front())) fit.insert(0, "_");
  return fit;
}

std::string keras_snake_case(std::string_view name) {
  const auto within = [&](size_t i, char first, char last) {
    return i < name.size() && name[i] >= first && name[i] <= last;
  };
  std::string words;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && within(i, 'A', 'Z') && (within(i - 1, 'a', 'z') || within(i + 1, 'a', 'z'))) words += '_';
    words += name[i];
  }
  return lower_case(words);
}

}  // namespace tapdbg
