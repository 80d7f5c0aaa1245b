#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tapdbg {

// A JSON value that is still text, and is parsed only as far as it is asked about. No tree is built, and a float32 is
// rounded once. A mistake is an InputError that says what was found and what was expected.
class JsonValue {
 public:
  // `json` must outlive this value, and those that it gives.
  explicit JsonValue(std::string_view json);

  bool is_null() const { return json_ == "null"; }
  bool is_text() const { return json_.starts_with('"'); }
  bool is_list() const { return json_.starts_with('['); }
  bool is_object() const { return json_.starts_with('{'); }

  std::string text() const;
  int64_t integer() const;
  bool boolean() const;
  // "NaN", "Infinity" and "-Infinity" count as numbers, with or without their quotes.
  float real32() const;
  double real64() const;
  std::vector<JsonValue> items() const;
  std::vector<std::pair<std::string, JsonValue>> fields() const;
  // Visits the elements of nested lists that must have this shape. `visit` may ask only for numbers and booleans.
  void each_element(std::span<const int64_t> shape, const std::function<void(JsonValue)>& visit) const;

  [[noreturn]] void reject(std::string_view expected) const;

 private:
  template <typename Real>
  Real real() const;

  std::string_view json_;
};

}  // namespace tapdbg
