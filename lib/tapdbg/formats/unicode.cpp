#include "tapdbg/formats/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <optional>
#include <utility>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

using namespace std::string_view_literals;

struct TextEncoding {
  std::string_view mark;
  size_t unit_size;
  bool big_endian;
};
constexpr std::array<TextEncoding, 5> kTextEncodings{{{"\xef\xbb\xbf"sv, 1, false},
                                                      {"\xff\xfe\0\0"sv, 4, false},
                                                      {"\0\0\xfe\xff"sv, 4, true},
                                                      {"\xff\xfe"sv, 2, false},
                                                      {"\xfe\xff"sv, 2, true}}};

TextEncoding encoding_of(std::string_view start) {
  for (const TextEncoding& encoding : kTextEncodings)
    if (start.starts_with(encoding.mark)) return encoding;
  // UTF-16 without a mark: every other byte of digits and separators is zero.
  std::array<size_t, 2> zeros{};
  for (size_t i = 0; i < start.size(); ++i) zeros.at(i % 2) += start[i] == 0 ? 1 : 0;
  const auto [fewer, more] = std::minmax(zeros[0], zeros[1]);
  if (more > start.size() / 4 && fewer <= more / 8) return {"", 2, zeros[0] > zeros[1]};
  return {"", 1, false};
}

void append_character(std::string& text, char32_t code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  const auto point = static_cast<utf8proc_int32_t>(code);
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(utf8proc_codepoint_valid(point) ? point : 0xfffd, bytes.data());
  text.append(bytes.begin(), bytes.begin() + length);
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
}

std::optional<std::string> map_unicode(std::string_view text, int options) {
  utf8proc_uint8_t* mapped = nullptr;
  const auto length = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &mapped,
                                   static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  if (length < 0) return std::nullopt;
  return std::string(mapped, mapped + length);
}

std::string with_plain_spaces(const std::string& text) {
  constexpr std::string_view kUnbreakable = "\u00a0";
  std::string plain;
  size_t done = 0;
  for (size_t at = 0; (at = text.find(kUnbreakable, done)) != std::string::npos; done = at + kUnbreakable.size())
    plain.append(text, done, at - done) += ' ';
  return plain.append(text, done);
}

}  // namespace

TextStream::TextStream(ByteStream bytes) : bytes_(std::move(bytes)) {
  const TextEncoding encoding = encoding_of(bytes_.peek(256));
  bytes_.skip(encoding.mark.size());
  unit_size_ = encoding.unit_size;
  big_endian_ = encoding.big_endian;
}

bool TextStream::append_to(std::string& text, size_t count) {
  if (unit_size_ == 1) {
    const size_t before = text.size();
    text.resize(before + count);
    text.resize(before + bytes_.read(std::span(text).subspan(before)));
    return text.size() > before;
  }
  std::string units(count * unit_size_, '\0');
  units.resize(bytes_.read(units));
  if (units.size() % unit_size_ != 0)
    throw InputError("{}: is cut short inside a UTF-{} character", name(), 8 * unit_size_);
  append_wide(text, units);
  return !units.empty();
}

void TextStream::append_wide(std::string& text, std::string_view units) {
  for (size_t at = 0; at < units.size(); at += unit_size_) {
    char32_t code = 0;
    for (size_t i = 0; i < unit_size_; ++i)
      code = code << 8 | static_cast<unsigned char>(units[at + (big_endian_ ? i : unit_size_ - 1 - i)]);
    if (const char32_t high = std::exchange(high_surrogate_, 0)) {
      if (code >> 10 == 0xdc00 >> 10) {
        code = 0x10000 + ((high & 0x3ff) << 10 | (code & 0x3ff));
      } else {
        append_character(text, high);
      }
    }
    if (code >> 10 == 0xd800 >> 10) {
      high_surrogate_ = code;
    } else {
      append_character(text, code);
    }
  }
}

std::string normalize_text(std::string_view text) {
  if (is_ascii(text)) return std::string(text);
  if (auto composed = map_unicode(text, 0)) return with_plain_spaces(*composed);
  constexpr std::u16string_view kWindows1252 = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";  // From 0x80.
  std::string decoded;
  for (const unsigned char c : text) append_character(decoded, c >= 0x80 && c < 0xa0 ? kWindows1252[c - 0x80] : c);
  return with_plain_spaces(decoded);
}

std::string fold_name(std::string_view name) {
  std::string folded =
      is_ascii(name)
          ? lower_case(name)
          : map_unicode(name, UTF8PROC_CASEFOLD | UTF8PROC_COMPAT | UTF8PROC_IGNORE).value_or(std::string(name));
  std::erase_if(folded, [](char c) { return " \t\r\n_-."sv.find(c) != std::string_view::npos; });
  return folded;
}

}  // namespace tapdbg
