#include "tapdbg/base/text.h"

#include <fmt/ranges.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>
#include <vector>

namespace tapdbg {
namespace {

// Insertions, deletions, changes and swaps of neighbours that turn one word into the other.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> previous(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

template <typename Number>
std::optional<Number> parse_all(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

}  // namespace

std::string join(std::span<const std::string> parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string first_few(std::span<const std::string> names, size_t most) {
  return names.size() <= most ? join(names)
                              : fmt::format("{} and {} more", join(names.first(most)), names.size() - most);
}

std::string dotted(const std::string& whole, const std::string& part) {
  return whole.empty() || part.empty() ? whole + part : whole + "." + part;
}

std::vector<std::string> split_at(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t begin = 0; begin <= text.size(); begin += parts.back().size() + 1)
    parts.emplace_back(text.substr(begin, text.find(separator, begin) - begin));
  return parts;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower)
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  return lower;
}

std::optional<int64_t> parse_integer(std::string_view text) { return parse_all<int64_t>(text); }

std::optional<int64_t> parse_count(std::string_view text) {
  const std::optional<int64_t> number = parse_integer(text);
  return number >= 0 ? number : std::nullopt;
}

std::optional<double> parse_real(std::string_view text) { return parse_all<double>(text); }

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_bytes(uint64_t bytes) {
  constexpr std::array kUnits{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return fmt::format("{:.4g} {}", amount, kUnits.at(unit));
}

std::optional<std::string> did_you_mean(std::string_view word, std::span<const std::string> candidates) {
  constexpr size_t kLongestCompared = 100;
  constexpr size_t kMostNear = 3;

  const std::string wanted = lower_case(word.substr(0, kLongestCompared));
  size_t best = std::max<size_t>(1, (wanted.size() + 1) / 3);
  std::vector<std::string> near;
  for (const std::string& candidate : candidates) {
    const size_t distance = edit_distance(wanted, lower_case(candidate.substr(0, kLongestCompared)));
    if (distance > best) continue;
    if (distance < best) near.clear();
    best = distance;
    if (near.size() < kMostNear) near.push_back("'" + candidate + "'");
  }
  if (near.empty()) return std::nullopt;
  return "did you mean " + join(near, " or ") + "?";
}

std::string suggest(std::string_view word, std::span<const std::string> candidates) {
  constexpr size_t kMostListed = 30;
  if (candidates.empty()) return "there are none to choose from";
  if (const auto question = did_you_mean(word, candidates)) return *question;
  const size_t listed = std::min(kMostListed, candidates.size());
  return "expected one of " + join(candidates.first(listed)) + (listed < candidates.size() ? ", ..." : "");
}

size_t utf8_length(std::string_view text) {
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  return length > 0 ? length : 0;
}

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const size_t length = utf8_length(text);
    const auto lead = static_cast<unsigned char>(text[0]);
    const bool control = (lead < 0x20 && lead != '\n') || lead == 0x7f ||
                         (length == 2 && lead == 0xc2 && static_cast<unsigned char>(text[1]) < 0xa0);
    const bool escaped = length == 0 || control;
    safe += escaped ? fmt::format("\\x{:02x}", lead) : std::string(text.substr(0, length));
    text.remove_prefix(escaped ? 1 : length);
  }
  return safe;
}

bool matches_pattern(std::string_view pattern, std::string_view name) {
  // fits[n]: the pattern so far matches the first n characters. Backtracking would be exponential.
  std::vector<bool> fits(name.size() + 1);
  fits[0] = true;
  for (size_t p = 0; p < pattern.size(); ++p) {
    if (pattern[p] == '*') {
      const bool crosses_dots = p > 0 && pattern[p - 1] == '*';
      for (size_t n = 0; n < name.size(); ++n)
        if (fits[n] && (crosses_dots || name[n] != '.')) fits[n + 1] = true;
    } else {
      for (size_t n = name.size(); n > 0; --n)
        fits[n] = fits[n - 1] && (pattern[p] == '?' || pattern[p] == name[n - 1]);
      fits[0] = false;
    }
  }
  return fits.back();
}

}  // namespace tapdbg
