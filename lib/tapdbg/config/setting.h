#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tapdbg/config/json.h"

namespace tapdbg {

// The numbers that an option takes, ends included unless said.
struct Range {
  double min = -std::numeric_limits<float>::max();
  double max = std::numeric_limits<float>::max();
  bool below_max = false;
};
inline constexpr Range kNonNegative{.min = 0};
inline constexpr Range kZeroToOne{.min = 0, .max = 1};
inline constexpr Range kZeroToBelowOne{.min = 0, .max = 1, .below_max = true};

// One value of a config, with the key that leads to it as --set spells it. A value of the wrong kind is an InputError
// that gives the key, what was found and what would work.
class Setting {
 public:
  Setting(std::shared_ptr<const Json> value, std::string key) : value_(std::move(value)), key_(std::move(key)) {}
  static Setting parse(std::string_view json, std::string key);

  const Json& json() const { return *value_; }
  const std::string& key() const { return key_; }
  Setting with_key(std::string key) const { return {value_, std::move(key)}; }
  std::string key_of(std::string_view name) const;

  bool is_null() const;
  bool is_number() const;
  bool is_text() const;
  bool is_list() const;
  bool is_object() const;
  bool has(std::string_view name) const;

  bool flag() const;
  double number(Range range = {}) const;
  int64_t integer(int64_t min, int64_t max = std::numeric_limits<int64_t>::max()) const;
  std::string text() const;
  std::string choice(const std::vector<std::string>& choices) const;
  std::vector<Setting> items() const;
  std::vector<Setting> one_or_more() const;  // The items of a list, or else the value itself.
  std::vector<std::pair<std::string, Setting>> members() const;
  // Nothing if it is absent or null, or if this is no object.
  std::optional<Setting> member(std::string_view name) const;

  [[noreturn]] void reject(std::string_view expected) const;

 private:
  Setting child(const Json& value, std::string_view name) const { return {{value_, &value}, key_of(name)}; }

  std::shared_ptr<const Json> value_;
  std::string key_;
};

}  // namespace tapdbg
