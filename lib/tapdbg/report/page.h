#pragma once

#include <string>
#include <string_view>

namespace tapdbg {

// The files of page/ as one, with `json` as the data that its scripts draw.
std::string page_around(std::string_view json);

}  // namespace tapdbg
