#include "tapdbg/stream/json_cursor.h"

#include <fast_float/fast_float.h>

#include <array>
#include <charconv>
#include <cmath>

#include "tapdbg/base/error.h"

namespace tapdbg {
namespace {

using ByteSet = std::array<bool, 256>;

constexpr ByteSet set_of(std::string_view members) {
  ByteSet set{};
  for (const char c : members) set[static_cast<unsigned char>(c)] = true;
  return set;
}

const char* first_in(const ByteSet& set, const char* next, const char* end) {
  while (next != end && !set[static_cast<unsigned char>(*next)]) ++next;
  return next;
}

void append_utf8(std::string& text, uint32_t code) {
  constexpr std::array<uint32_t, 4> kLeads{0, 0xc0, 0xe0, 0xf0};
  const int more = (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  text += static_cast<char>(kLeads.at(more) | code >> 6 * more);
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

}  // namespace

void JsonCursor::fail(std::string_view expected) const {
  constexpr size_t kQuoted = 24;
  const std::string_view rest(next_, end_);
  if (rest.empty()) throw InputError("found the end of the line; expected {}", expected);
  throw InputError("found '{}{}'; expected {}", rest.substr(0, kQuoted), rest.size() > kQuoted ? "..." : "", expected);
}

bool JsonCursor::take(std::string_view word) {
  const bool found = at(word[0]) && std::string_view(next_, end_).starts_with(word);
  next_ += found ? word.size() : 0;
  return found;
}

void JsonCursor::expect(char mark) {
  if (!take(mark)) fail(fmt::format("'{}'", mark));
}

void JsonCursor::expect_end() {
  if (at('\0') || next_ != end_) fail("nothing more");
}

uint32_t JsonCursor::escaped_code() {
  uint32_t code = 0;
  if (end_ - next_ < 4 || std::from_chars(next_, next_ + 4, code, 16).ptr != next_ + 4) fail("four hexadecimal digits");
  next_ += 4;
  return code;
}

std::string JsonCursor::text() {
  constexpr std::string_view kEscapes = "\"\\/bfnrt";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  static constexpr ByteSet kSpecial = set_of("\"\\");
  if (!take('"')) fail("text in quotes");
  std::string result;
  while (true) {
    const char* const start = next_;
    next_ = first_in(kSpecial, next_, end_);
    result.append(start, next_);
    if (take('"')) return result;
    if (end_ - next_ < 2) fail("a closing quote");
    if (take("\\u")) {
      uint32_t code = escaped_code();
      if (code >> 10 == 0x36 && std::string_view(next_, end_).starts_with("\\u") && take("\\u"))
        code = 0x10000 + ((code & 0x3ff) << 10 | (escaped_code() & 0x3ff));
      append_utf8(result, code);
    } else if (const size_t escape = kEscapes.find(next_[1]); escape != std::string_view::npos) {
      result += kMeanings[escape];
      next_ += 2;
    } else {
      fail("an escape such as \\n");
    }
  }
}

int64_t JsonCursor::integer() {
  at('-');
  int64_t value = 0;
  const auto [stop, error] = std::from_chars(next_, end_, value);
  if (error != std::errc() || (stop != end_ && (*stop == '.' || *stop == 'e' || *stop == 'E'))) fail("a whole number");
  next_ = stop;
  return value;
}

bool JsonCursor::boolean() {
  if (take("true")) return true;
  if (!take("false")) fail("true or false");
  return false;
}

template <typename Real>
Real JsonCursor::real() {
  const bool quoted = take('"');
  Real value = 0;
  const auto [stop, error] = fast_float::from_chars(next_, end_, value);
  if (error != std::errc() || (quoted && std::isfinite(value))) {
    next_ -= quoted ? 1 : 0;
    fail("a number");
  }
  next_ = stop;
  if (quoted) expect('"');
  return value;
}

float JsonCursor::real32() { return real<float>(); }
double JsonCursor::real64() { return real<double>(); }

void JsonCursor::skip_text() {
  for (++next_; next_ != end_ && *next_ != '"'; ++next_)
    if (*next_ == '\\' && next_ + 1 != end_) ++next_;
  if (next_ == end_) fail("a closing quote");
  ++next_;
}

std::string_view JsonCursor::skip() {
  static constexpr ByteSet kNesting = set_of("[]{}\"");
  static constexpr ByteSet kAfterWord = set_of("[]{}\",: \t\r");
  const bool nested = at('"') || at('[') || at('{');
  const char* const start = next_;
  if (!nested) {
    next_ = first_in(kAfterWord, next_, end_);
    if (next_ == start) fail("a value");
    return {start, next_};
  }
  int64_t depth = 0;
  do {
    next_ = first_in(kNesting, next_, end_);
    if (next_ == end_) fail("a closing bracket");
    if (*next_ == '"') {
      skip_text();
    } else {
      depth += *next_ == '[' || *next_ == '{' ? 1 : -1;
      ++next_;
    }
  } while (depth > 0);
  return {start, next_};
}

}  // namespace tapdbg
