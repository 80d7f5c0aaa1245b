#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tapdbg {

// Reads JSON front to back without building a tree, so that a float32 is rounded once and gigabytes take seconds.
// A mistake is an InputError that says what was found and what was expected.
class JsonCursor {
 public:
  explicit JsonCursor(std::string_view text) : next_(text.data()), end_(text.data() + text.size()) {}

  // Whether `mark` comes next, spaces aside. take() also passes it.
  bool at(char mark) {
    while (next_ != end_ && (*next_ == ' ' || *next_ == '\t' || *next_ == '\r')) ++next_;
    return next_ != end_ && *next_ == mark;
  }
  bool take(char mark) {
    const bool found = at(mark);
    next_ += found ? 1 : 0;
    return found;
  }
  bool take(std::string_view word);
  void expect(char mark);
  void expect_end();

  std::string text();
  int64_t integer();
  bool boolean();
  // "NaN", "Infinity" and "-Infinity" count as numbers, with or without their quotes.
  float real32();
  double real64();
  // Passes any value, and returns its text.
  std::string_view skip();

  // `read` is called to read each item.
  template <typename Read>
  void each_item(const Read& read) {
    expect('[');
    if (take(']')) return;
    do read();
    while (take(','));
    expect(']');
  }

  // `read` is given each key, still as JSON, and reads its value.
  template <typename Read>
  void each_field(const Read& read) {
    expect('{');
    if (take('}')) return;
    do {
      if (!at('"')) fail("a key in quotes");
      const std::string_view key = skip();
      expect(':');
      read(key);
    } while (take(','));
    expect('}');
  }

  [[noreturn]] void fail(std::string_view expected) const;

 private:
  template <typename Real>
  Real real();
  void skip_text();
  uint32_t escaped_code();

  const char* next_;
  const char* end_;
};

}  // namespace tapdbg
