#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tapdbg {

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");
std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

// "1.5 GiB".
std::string format_bytes(uint64_t bytes);

// "did you mean 'layer2'?" with the nearest candidates, or else the candidates themselves.
std::string suggest(std::string_view word, std::span<const std::string> candidates);

// The length of the well-formed UTF-8 character that starts `text`, or 0 if there is none.
size_t utf8_length(std::string_view text);

// Text that cannot drive a terminal: control characters other than a line feed, and bytes that are not UTF-8, are
// written as \xNN.
std::string printable(std::string_view text);

// Whether a name fits a pattern in which `*` stops at a dot, `**` does not, and `?` is one character.
bool matches_pattern(std::string_view pattern, std::string_view name);

}  // namespace tapdbg
