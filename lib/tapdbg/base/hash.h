#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace tapdbg {

// XXH3, whose values are fixed for good, so they may be stored. Chain calls by passing one result as the next seed.
uint64_t hash_bytes(std::span<const std::byte> bytes, uint64_t seed = 0);

inline uint64_t hash_text(std::string_view text, uint64_t seed = 0) {
  return hash_bytes(std::as_bytes(std::span(text)), seed);
}

}  // namespace tapdbg
