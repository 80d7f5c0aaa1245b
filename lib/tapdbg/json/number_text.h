#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tapdbg {

// Numbers as JSON: the shortest text that reads back to the same bits, and a string for what is not finite. Each
// function writes at `out` and returns the end of its text. Stores are a word wide, so there must be kNumberRoom bytes.
inline constexpr size_t kNumberRoom = 32;

char* write_float(char* out, float value);
char* write_double(char* out, double value);
char* write_integer(char* out, int64_t value);

// Each value with a comma after it. Needs kLongestFloat + 1 bytes for each, and kNumberRoom more.
inline constexpr size_t kLongestFloat = 15;
char* write_floats(char* out, std::span<const float> values);

}  // namespace tapdbg
