#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace tapdbg {

// Bad usage, config or data: exit status 2. The message gives the place, what was found and what would work.
class InputError : public std::runtime_error {
 public:
  template <typename... Args>
  explicit InputError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// The machine let the run down (a full disk, a host function that died): exit status 3.
class EnvironmentError : public std::runtime_error {
 public:
  template <typename... Args>
  explicit EnvironmentError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

}  // namespace tapdbg
