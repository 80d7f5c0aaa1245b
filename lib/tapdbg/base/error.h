#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace tapdbg {

// What went wrong, for code that acts on an error. Such code never reads the wording.
enum class ErrorKind : uint8_t {
  input,        // Bad usage, config or data, of no kind below.
  label,        // A label that the loss does not take.
  environment,  // The machine let the run down: a full disk, a host function that died.
};

// A kind, a place and a message. what() is "place: message".
class Error : public std::runtime_error {
 public:
  ErrorKind kind() const { return kind_; }
  // A config key, a flag, or a file and perhaps its line. Empty if the thrower did not know it.
  std::string_view place() const { return {what(), place_size_}; }
  std::string_view message() const { return std::string_view(what()).substr(place_size_ > 0 ? place_size_ + 2 : 0); }

 protected:
  // A format that starts with "{}: " takes the place as its first argument.
  Error(ErrorKind error_kind, fmt::string_view format, fmt::format_args args);

 private:
  ErrorKind kind_;
  size_t place_size_ = 0;
};

// Bad usage, config or data: exit status 2. The message says what was found and what would work.
class InputError : public Error {
 public:
  template <typename... Args>
  explicit InputError(fmt::format_string<Args...> format, Args&&... args)
      : Error(ErrorKind::input, format, fmt::make_format_args(args...)) {}
  template <typename... Args>
  InputError(ErrorKind error_kind, fmt::format_string<Args...> format, Args&&... args)
      : Error(error_kind, format, fmt::make_format_args(args...)) {}
};

// Exit status 3.
class EnvironmentError : public Error {
 public:
  template <typename... Args>
  explicit EnvironmentError(fmt::format_string<Args...> format, Args&&... args)
      : Error(ErrorKind::environment, format, fmt::make_format_args(args...)) {}
};

}  // namespace tapdbg
