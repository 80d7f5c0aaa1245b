#pragma once

#include <string>
#include <string_view>

namespace tapdbg {

// Makes the folder that `flag` names, and those above it. Throws an InputError if files could not be written there.
void prepare_output_folder(std::string_view flag, const std::string& path);

// A file name for any text: percent-encoded, never "." or "..", and cut with a hash if it would be too long.
std::string file_name_for(std::string_view text);

}  // namespace tapdbg
