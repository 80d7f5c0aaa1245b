#include "tapdbg/base/error.h"

#include <string>

namespace tapdbg {
namespace {

// what() ends at a NUL, so one from a user's file is spelled out, as the log does with other control characters.
std::string format_without_nul(fmt::string_view format, fmt::format_args args) {
  std::string text;
  for (const char c : fmt::vformat(format, args))
    text += c == '\0' ? std::string_view("\\x00") : std::string_view(&c, 1);
  return text;
}

}  // namespace

Error::Error(ErrorKind error_kind, fmt::string_view format, fmt::format_args args)
    : std::runtime_error(format_without_nul(format, args)), kind_(error_kind) {
  const std::string_view start(format.data(), format.size());
  if (start.starts_with("{}: ") || start.starts_with("{0}: ")) place_size_ = format_without_nul("{}", args).size();
}

}  // namespace tapdbg
