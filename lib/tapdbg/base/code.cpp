#include "tapdbg/base/code.h"

#include "tapdbg/base/text.h"

namespace tapdbg {

std::optional<Code> Code::parse(std::string_view place) {
  place = trim(place);
  const size_t colon = place.rfind(':');
  if (colon == std::string_view::npos || colon == 0) return std::nullopt;
  const std::optional<int64_t> number = parse_count(place.substr(colon + 1));
  return number ? std::optional(Code{std::string(place.substr(0, colon)), *number}) : std::nullopt;
}

}  // namespace tapdbg
