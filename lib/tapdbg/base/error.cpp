#include "tapdbg/base/error.h"

namespace tapdbg {

Error::Error(ErrorKind error_kind, fmt::string_view format, fmt::format_args args)
    : std::runtime_error(fmt::vformat(format, args)), kind_(error_kind) {
  const std::string_view start(format.data(), format.size());
  if (start.starts_with("{}: ") || start.starts_with("{0}: ")) place_size_ = fmt::vformat("{}", args).size();
}

}  // namespace tapdbg
