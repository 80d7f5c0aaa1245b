#include "tapdbg/keras/object.h"

#include <algorithm>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

bool is_keras_module(std::string_view module) {
  const std::string_view package = module.substr(0, module.find('.'));
  return package == "keras" || package == "tf_keras";
}

std::string abridged(const Json& value) {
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
  const auto config = serialized.find("config");
  if (config != serialized.end() && config->is_string()) {  // A function.
    kind_ = *config;
    return;
  }
  kind_ = serialized.at("class_name");
  if (config != serialized.end() && config->is_object()) options_ = *config;
  const Json module = serialized.value("module", Json("keras"));
  if (!module.is_string() || !is_keras_module(module.get<std::string>()))
    kind_ = fmt::format("{}.{}", module.is_string() ? module.get<std::string>() : "custom", kind_);
}

Json KerasObject::take(const std::string& option, const Json& fallback) {
  const auto found = options_.find(option);
  if (found == options_.end()) return fallback;
  Json value = std::move(*found);
  options_.erase(option);
  return value.is_null() ? fallback : value;
}

void KerasObject::pass(Json& target, const std::string& option, const Json& usual) {
  if (Json value = take(option, usual); value != usual) target[option] = std::move(value);
}

void KerasObject::ignore(std::initializer_list<const char*> options) {
  for (const char* option : options) options_.erase(option);
}

void KerasObject::refuse(std::string_view what) const {
  std::string line = fmt::format("{}: {}", owner_, what);
  if (std::ranges::count(remarks_->unsupported, line) == 0) remarks_->unsupported.push_back(std::move(line));
}

void KerasObject::warn(std::string_view what) const {
  remarks_->warnings.push_back(fmt::format("{}: {}", owner_, what));
}

void KerasObject::finish() const {
  for (const auto& [option, value] : options_.items())
    if (!value.is_null() && value != false) refuse(fmt::format("{} with {}={}", kind_, option, abridged(value)));
}

std::string literal(const Json& numbers) {
  if (numbers.is_number()) return fmt::format("{}", numbers.get<double>());
  if (!numbers.is_array()) throw InputError("its config has {} where a number belongs", abridged(numbers));
  std::vector<std::string> items(numbers.size());
  std::ranges::transform(numbers, items.begin(), literal);
  return fmt::format("[{}]", join(items));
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
