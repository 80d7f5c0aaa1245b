#include "tapdbg/json/json_line.h"

#include <algorithm>
#include <array>

#include "tapdbg/base/text.h"
#include "tapdbg/json/number_text.h"

namespace tapdbg {

char* write_json_string(char* out, std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  *out++ = '"';
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte == '"' || byte == '\\' || byte == '\n') {
      *out++ = '\\';
      *out++ = byte == '\n' ? 'n' : text[i];
    } else if (byte < 0x20 || byte == 0x7f) {
      out = std::copy_n("\\u00", 4, out);
      *out++ = kHex[byte / 16];
      *out++ = kHex[byte % 16];
    } else if (byte < 0x80) {
      *out++ = text[i];
    } else if (const size_t length = utf8_length(text.substr(i))) {
      out = std::copy_n(&text[i], length, out);
      i += length - 1;
    } else {
      out = std::copy_n("\\ufffd", 6, out);
    }
  }
  *out++ = '"';
  return out;
}

std::string json_string(std::string_view text) {
  std::string json(json_string_room(text), '\0');
  json.resize(write_json_string(json.data(), text) - json.data());
  return json;
}

JsonLine& JsonLine::add_raw(std::string_view key, std::string_view json) {
  begin_field(key);
  fields_ += json;
  return *this;
}

void JsonLine::begin_field(std::string_view key) {
  if (!fields_.empty()) fields_ += ',';
  append_text(key);
  fields_ += ':';
}

void JsonLine::append_text(std::string_view text) {
  const size_t start = fields_.size();
  fields_.resize(start + json_string_room(text));
  fields_.resize(write_json_string(&fields_[start], text) - fields_.data());
}

void JsonLine::append_integer(int64_t value) { fields_ += std::to_string(value); }

void JsonLine::append_real(float value) {
  std::array<char, kNumberRoom> text;
  fields_.append(text.data(), write_float(text.data(), value));
}

void JsonLine::append_real(double value) {
  std::array<char, kNumberRoom> text;
  fields_.append(text.data(), write_double(text.data(), value));
}

}  // namespace tapdbg
