#include "tapdbg/config/setting.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/config/json.h"

namespace tapdbg {

Setting Setting::parse(std::string_view json, std::string key) {
  auto value = std::make_shared<const Json>(parse_json(json, key));
  return {std::move(value), std::move(key)};
}

std::string Setting::key_of(std::string_view name) const {
  return key_.empty() ? std::string(name) : fmt::format("{}.{}", key_, name);
}

bool Setting::is_null() const { return value_->is_null(); }
bool Setting::is_number() const { return value_->is_number(); }
bool Setting::is_text() const { return value_->is_string(); }
bool Setting::is_list() const { return value_->is_array(); }
bool Setting::is_object() const { return value_->is_object(); }
bool Setting::has(std::string_view name) const { return value_->contains(std::string(name)); }

bool Setting::flag() const {
  if (!value_->is_boolean()) reject("true or false");
  return value_->get<bool>();
}

double Setting::number(Range range) const {
  if (!is_number()) reject("a number");
  const auto value = value_->get<double>();
  if (value >= range.min && (range.below_max ? value < range.max : value <= range.max)) return value;
  if (range.max == Range{}.max && value < range.min) reject(fmt::format("a number of {:g} or more", range.min));
  reject(fmt::format("a number from {:g} to {}{:g}", range.min, range.below_max ? "below " : "", range.max));
}

int64_t Setting::integer(int64_t min, int64_t max) const {
  constexpr double kLargest = 0x1p63;
  const double rough = is_number() ? value_->get<double>() : kLargest;
  if (std::abs(rough) < kLargest && rough == std::floor(rough)) {
    const auto value = value_->get<int64_t>();
    if (value >= min && value <= max) return value;
  }
  const bool too_large = is_number() && rough >= kLargest;
  if (max == std::numeric_limits<int64_t>::max() && !too_large)
    reject(fmt::format("a whole number of {} or more", min));
  reject(fmt::format("a whole number from {} to {}", min, max));
}

std::string Setting::text() const {
  if (!is_text()) reject("text in quotes");
  return value_->get<std::string>();
}

std::string Setting::choice(const std::vector<std::string>& choices) const {
  if (!is_text() || std::ranges::find(choices, text()) == choices.end()) reject("one of " + join(choices));
  return text();
}

std::vector<Setting> Setting::items() const {
  if (!is_list()) reject("a list");
  std::vector<Setting> items;
  for (const Json& item : *value_) items.push_back(child(item, std::to_string(items.size())));
  return items;
}

std::vector<Setting> Setting::one_or_more() const { return is_list() ? items() : std::vector{*this}; }

std::vector<std::pair<std::string, Setting>> Setting::members() const {
  if (!is_object()) reject("an object in braces");
  std::vector<std::pair<std::string, Setting>> members;
  for (auto it = value_->begin(); it != value_->end(); ++it) members.emplace_back(it.key(), child(*it, it.key()));
  return members;
}

std::optional<Setting> Setting::member(std::string_view name) const {
  const auto found = value_->find(std::string(name));
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return child(*found, name);
}

void Setting::reject(std::string_view expected) const {
  constexpr size_t kLongest = 80;
  std::string found = json_of(*value_);
  if (found.size() > kLongest) found = found.substr(0, kLongest) + "...";
  throw InputError("{}: found {}, expected {}", key_.empty() ? "the config" : key_, found, expected);
}

}  // namespace tapdbg
