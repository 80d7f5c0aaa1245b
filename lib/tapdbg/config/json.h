#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace tapdbg {

using Json = nlohmann::ordered_json;

inline constexpr size_t kMaxConfigBytes = size_t{16} << 20;
inline constexpr size_t kMaxConfigDepth = 64;

// Parses JSON as people write it (comments, a byte-order mark) and refuses a repeated key. Errors start with `source`.
Json parse_json(std::string_view text, std::string_view source);

// On one line. A byte that is not UTF-8 becomes U+FFFD.
std::string json_of(const Json& value);

}  // namespace tapdbg
