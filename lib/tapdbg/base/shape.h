#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace tapdbg {

using Shape = std::vector<int64_t>;
using Index = std::vector<int64_t>;

inline constexpr int64_t kMaxRank = 16;
inline constexpr int64_t kMaxElements = int64_t{1} << 32;

// Refuses a shape with a negative size, or one past the limits above.
int64_t element_count(std::span<const int64_t> shape);

// Elements between neighbours along each axis, in row-major order.
std::vector<int64_t> strides_of(std::span<const int64_t> shape);

Index unravel(int64_t element, std::span<const int64_t> shape);

// "[32, 10]"; serves indices too.
std::string to_string(std::span<const int64_t> shape);

}  // namespace tapdbg
