#pragma once

#include <string>
#include <string_view>

namespace tapdbg {

// One gzip member, packed for speed. Members may follow one another in a file, and read as one.
std::string gzip_member(std::string_view bytes);

}  // namespace tapdbg
