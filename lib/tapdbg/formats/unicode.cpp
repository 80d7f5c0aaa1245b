#include "tapdbg/formats/unicode.h"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <utility>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

using namespace std::string_view_literals;

struct TextEncoding {
  std::string_view mark;
  std::string_view name;
  size_t unit_size = 1;
};
constexpr std::array<TextEncoding, 5> kTextEncodings{{{"\xef\xbb\xbf"sv, "", 1},
                                                      {"\xff\xfe\0\0"sv, "UTF-32LE", 4},
                                                      {"\0\0\xfe\xff"sv, "UTF-32BE", 4},
                                                      {"\xff\xfe"sv, "UTF-16LE", 2},
                                                      {"\xfe\xff"sv, "UTF-16BE", 2}}};

TextEncoding encoding_of(std::string_view start, std::string_view declared) {
  for (const TextEncoding& encoding : kTextEncodings)
    if (start.starts_with(encoding.mark)) return encoding;
  if (!declared.empty()) return {"", declared};
  // UTF-16 without a mark: every other byte of digits and separators is zero.
  std::array<size_t, 2> zeros{};
  for (size_t i = 0; i < start.size(); ++i) zeros.at(i % 2) += start[i] == 0 ? 1 : 0;
  const auto [fewer, more] = std::minmax(zeros[0], zeros[1]);
  if (more > start.size() / 4 && fewer <= more / 8) return {"", zeros[0] > zeros[1] ? "UTF-16BE" : "UTF-16LE", 2};
  return {};
}

// Null for an unknown encoding. Python writes "latin-1" and "utf-16-le" where iconv has no hyphens.
std::shared_ptr<void> open_converter(std::string encoding) {
  if (encoding.empty() || encoding.find_first_of("/\0"sv) != std::string::npos) return nullptr;
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) != -1) return {converter, iconv_close};
  return std::erase(encoding, '-') + std::erase(encoding, '_') > 0 ? open_converter(encoding) : nullptr;
}

// Moves characters from `bytes` to `text`. Returns false at an invalid one; an incomplete last one stays in `bytes`.
bool convert_to_utf8(iconv_t converter, std::string_view& bytes, std::string& text) {
  std::array<char, 4096> block;
  while (true) {
    char* in = const_cast<char*>(bytes.data());
    char* out = block.data();
    size_t in_left = bytes.size();
    size_t out_left = block.size();
    const int error =
        bytes.empty() || iconv(converter, &in, &in_left, &out, &out_left) != static_cast<size_t>(-1) ? 0 : errno;
    bytes.remove_prefix(bytes.size() - in_left);
    text.append(block.data(), out);
    if (error != E2BIG) return error != EILSEQ;
  }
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

bool is_known_encoding(const std::string& name) { return open_converter(name) != nullptr; }

TextStream::TextStream(ByteStream bytes, const std::string& encoding) : bytes_(std::move(bytes)) {
  const TextEncoding found = encoding_of(bytes_.peek(256), encoding);
  bytes_.skip(found.mark.size());
  encoding_ = found.name;
  unit_size_ = found.unit_size;
  converter_ = open_converter(encoding_);
  if (!converter_ && !encoding_.empty()) throw EnvironmentError("{}: iconv cannot read {} here", name(), encoding_);
}

bool TextStream::append_to(std::string& text, size_t count) {
  std::string& raw = converter_ ? undecoded_ : text;
  const size_t before = raw.size();
  raw.resize(before + count);
  raw.resize(before + bytes_.read(std::span(raw).subspan(before)));
  if (raw.size() == before) {
    if (!undecoded_.empty()) throw InputError("{}: is cut short inside a {} character", name(), encoding_);
    return false;
  }
  std::string_view rest = undecoded_;
  while (converter_ && !convert_to_utf8(converter_.get(), rest, text)) {
    if (unit_size_ == 1)
      throw InputError(
          "{}: is not {} after '{}'; correct data.encoding", name(), encoding_,
          text.substr(std::max(text.find_last_of("\r\n") + 1, text.size() - std::min(text.size(), size_t{40}))));
    text += "\ufffd";  // For half of a surrogate pair, which Windows lets programs write.
    rest.remove_prefix(unit_size_);
  }
  undecoded_.erase(0, undecoded_.size() - rest.size());
  return true;
}

std::string normalize_text(std::string_view text) {
  if (is_ascii(text)) return std::string(text);
  if (auto composed = map_unicode(text, 0)) return with_plain_spaces(*composed);
  thread_local const std::shared_ptr<void> converter = open_converter("CP1252");
  if (!converter) throw EnvironmentError("iconv cannot read Windows-1252 here");
  std::string decoded;
  // Five codes are unassigned there, and keep their meaning of Latin-1.
  for (; !convert_to_utf8(converter.get(), text, decoded); text.remove_prefix(1)) decoded += {'\xc2', text[0]};
  return with_plain_spaces(decoded);
}

std::string fold_name(std::string_view name) {
  if (name.size() > 1 && name[0] == '#') name.remove_prefix(1);
  std::string folded =
      is_ascii(name)
          ? lower_case(name)
          : map_unicode(name, UTF8PROC_CASEFOLD | UTF8PROC_COMPAT | UTF8PROC_IGNORE).value_or(std::string(name));
  std::erase_if(folded, [](char c) { return " \t\r\n_-."sv.find(c) != std::string_view::npos; });
  return folded;
}

}  // namespace tapdbg
