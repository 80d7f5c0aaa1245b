#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tapdbg {

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");
// "a, b and 3 more".
std::string first_few(std::span<const std::string> names, size_t most);
// "y_pred" and "kind" give "y_pred.kind". Either may be empty, and then there is no dot.
std::string dotted(const std::string& whole, const std::string& part);
// The parts between separators, empty ones too.
std::vector<std::string> split_at(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string_view without_byte_order_mark(std::string_view text);
std::string lower_case(std::string_view text);

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Nothing unless all of `text` is one number.
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<int64_t> parse_count(std::string_view text);  // Not negative.
std::optional<double> parse_real(std::string_view text);

// "1 row", "3 rows".
std::string counted(int64_t count, std::string_view noun);

// "1.5 GiB".
std::string format_bytes(uint64_t bytes);

// "did you mean 'layer2'?" with the nearest candidates, if any is near.
std::optional<std::string> did_you_mean(std::string_view word, std::span<const std::string> candidates);
// That, or else the candidates themselves.
std::string suggest(std::string_view word, std::span<const std::string> candidates);

// The length of the well-formed UTF-8 character that starts `text`, or 0 if there is none.
size_t utf8_length(std::string_view text);

// Text that cannot drive a terminal: control characters other than a line feed, and bytes that are not UTF-8, are
// written as \xNN.
std::string printable(std::string_view text);

// Whether a name fits a pattern in which `*` stops at a dot, `**` does not, and `?` is one character.
bool matches_pattern(std::string_view pattern, std::string_view name);

}  // namespace tapdbg
