#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

namespace tapdbg {

// Pixels of red, green, blue and opacity, row by row.
std::string encode_png(std::span<const std::array<uint8_t, 4>> pixels, int width);

}  // namespace tapdbg
