#pragma once

#include <span>
#include <string>
#include <vector>

#include "tapdbg/formats/byte_stream.h"

namespace tapdbg {

// The files that paths and globs name, each glob's sorted bytewise. Errors start with `key`.
std::vector<std::string> expand_globs(std::span<const std::string> patterns, const std::string& key);

// A path as a user would type it: relative to the working folder if it is below that.
std::string shown_path(const std::string& path);

// A path may name one array of an archive, as in "data.npz:x_train". This is the path without that.
std::string file_of(const std::string& path);

ByteStream open_data_file(const std::string& path);

}  // namespace tapdbg
