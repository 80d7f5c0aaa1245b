#pragma once

#include <string>
#include <string_view>

namespace tapdbg {

// JSON that is safe inside a script element.
std::string as_script_data(std::string_view json);

// The page, with its styles and scripts, around such data.
std::string page_around(std::string_view script_data);

}  // namespace tapdbg
