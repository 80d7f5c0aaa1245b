#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tapdbg {

// `text` as a JSON string. A byte that is not UTF-8 becomes U+FFFD. Needs json_string_room(text) bytes at `out`.
char* write_json_string(char* out, std::string_view text);
inline size_t json_string_room(std::string_view text) { return 6 * text.size() + 2; }
std::string json_string(std::string_view text);

// One record of a JSON-lines stream, or an object inside one:
//   JsonLine("name").add("name", name).add("shape", shape).add("source", JsonLine().add("line", 7)).str()
// A value is text, a bool, a number, nullptr, another JsonLine, or an optional or a range of these.
class JsonLine {
 public:
  JsonLine() = default;
  explicit JsonLine(std::string_view type) { add("type", type); }

  template <typename T>
  JsonLine& add(std::string_view key, const T& value) {
    begin_field(key);
    append(value);
    return *this;
  }
  // Leaves the field out where add() would write null.
  template <typename T>
  JsonLine& add_if_present(std::string_view key, const std::optional<T>& value) {
    return value ? add(key, *value) : *this;
  }
  JsonLine& add_raw(std::string_view key, std::string_view json);

  // The whole line, with its line feed.
  std::string str() const { return "{" + fields_ + "}\n"; }

 private:
  void begin_field(std::string_view key);
  void append_text(std::string_view text);
  void append_integer(int64_t value);
  void append_real(float value);
  void append_real(double value);

  template <typename T>
  void append(const std::optional<T>& value) {
    value ? append(*value) : append(nullptr);
  }
  void append(const JsonLine& object) { fields_ += "{" + object.fields_ + "}"; }
  void append(std::nullptr_t) { fields_ += "null"; }

  template <typename T>
  void append(const T& value) {
    if constexpr (std::same_as<T, bool>) {
      fields_ += value ? "true" : "false";
    } else if constexpr (std::unsigned_integral<T>) {
      fields_ += std::to_string(value);
    } else if constexpr (std::integral<T>) {
      append_integer(value);
    } else if constexpr (std::floating_point<T>) {
      append_real(value);
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      append_text(value);
    } else {
      fields_ += '[';
      for (const auto& item : value) {
        append(item);
        fields_ += ',';
      }
      if (fields_.back() == ',') fields_.pop_back();
      fields_ += ']';
    }
  }

  std::string fields_;
};

}  // namespace tapdbg
