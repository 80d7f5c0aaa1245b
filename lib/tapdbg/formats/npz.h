#pragma once

#include <string>
#include <vector>

#include "tapdbg/formats/byte_stream.h"

// A .npz file is a zip archive of .npy files. Errors start with `name`.
namespace tapdbg {

bool is_npz(ByteStream& stream);

// The arrays' names, as numpy.load gives them.
std::vector<std::string> npz_members(const std::string& path, const std::string& name);

// One array, as a .npy file.
ByteStream open_npz_member(const std::string& path, const std::string& member, const std::string& name);

}  // namespace tapdbg
