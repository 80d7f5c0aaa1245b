#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/config/setting.h"

namespace tapdbg {

// Reads the members of one config object. To read an option is to declare it: finish() refuses every key that nobody
// asked for, and describe() runs the same reader over nothing to get its JSON Schema. So a reader asks for all of its
// options every time. An option without a default is required, and null stands for absent.
class Options {
 public:
  explicit Options(const Setting& object);
  // The JSON Schema of the objects that `reader` accepts.
  static std::string describe(const std::function<void(Options&)>& reader);
  // The options that `reader` asks for, in order.
  static std::vector<std::string> names(const std::function<void(Options&)>& reader);

  const std::string& key() const { return object_.key(); }
  std::string key_of(std::string_view name) const { return object_.key_of(name); }
  // For the rare option to which null means something other than its default.
  bool is_null(std::string_view name) const;

  bool flag(std::string_view name, bool fallback);
  double number(std::string_view name, std::optional<double> fallback, Range range = {});
  std::optional<double> optional_number(std::string_view name, Range range = {});
  int64_t integer(std::string_view name, std::optional<int64_t> fallback, int64_t min,
                  int64_t max = std::numeric_limits<int64_t>::max());
  std::string text(std::string_view name, const std::optional<std::string>& fallback);
  std::optional<std::string> optional_choice(std::string_view name, const std::vector<std::string>& choices);
  // For every other kind of value. `schema` is its JSON Schema, as JSON.
  std::optional<Setting> optional(std::string_view name, std::string_view schema);
  // As optional(), for a value that must be there. `example` is JSON that would do.
  Setting required(std::string_view name, std::string_view schema, std::string_view example);

  // Refuses an unknown key, and then a missing one: a typo is the likeliest reason why one is missing.
  void finish() const;

 private:
  struct Declaration {
    std::string name;
    std::string schema;
    std::optional<std::string> example;  // Only for a required option.
  };
  std::vector<std::string> declared_names() const;
  std::optional<Setting> declare(Declaration declaration);

  Setting object_;
  std::vector<std::pair<std::string, Setting>> members_;
  std::vector<Declaration> declared_;
};

}  // namespace tapdbg
