#include "tapdbg/formats/npy.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr int64_t kMaxNpyHeader = 1 << 20;

// The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
class NpyDictionary {
 public:
  NpyDictionary(std::string_view text, const std::string& name) : text_(text), name_(name) {}

  ElementType type() const {
    using enum ElementType::Kind;
    std::string_view code = value_of("descr");
    if (code.starts_with('['))
      throw InputError("{}: is a structured array; save its fields as plain arrays of numbers", name_);
    if (!code.starts_with('\'') && !code.starts_with('"')) reject("descr");
    code = code.substr(1, std::min<size_t>(code.find(code[0], 1) - 1, 20));
    const bool big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    if (code.starts_with('O'))
      throw InputError("{}: is an array of Python objects, which are never loaded; save array.astype('float32')",
                       name_);
    if (code.starts_with('c'))
      throw InputError("{}: holds complex numbers; save abs(array), or its real and imaginary parts", name_);
    if (code == "b1" || code == "?") return {boolean, 1};
    for (const size_t size : {size_t{1}, size_t{2}, size_t{4}, size_t{8}, sizeof(long double)}) {
      if (code.empty() || code.substr(1) != std::to_string(size)) continue;
      if (code[0] == 'f' && size > 1) return {real, size, big_endian};
      if (code[0] == 'i' && size <= 8) return {signed_integer, size, big_endian && size > 1};
      if (code[0] == 'u' && size <= 8) return {unsigned_integer, size, big_endian && size > 1};
    }
    throw InputError("{}: has the type '{}'; expected real numbers, integers or bools", name_, code);
  }

  bool fortran_order() const {
    const std::string_view value = value_of("fortran_order");
    if (!value.starts_with("True") && !value.starts_with("False")) reject("fortran_order");
    return value[0] == 'T';
  }

  Shape shape() const {
    std::string_view rest = value_of("shape");
    if (!rest.starts_with('(')) reject("shape");
    rest = trim(rest.substr(1));
    Shape shape;
    while (!rest.starts_with(')')) {
      int64_t size = -1;
      const auto parsed = std::from_chars(rest.data(), rest.data() + rest.size(), size);
      if (size < 0) reject("shape");
      shape.push_back(size);
      rest.remove_prefix(parsed.ptr - rest.data());
      if (rest.starts_with('L')) rest.remove_prefix(1);  // Python 2 wrote this.
      rest = trim(rest);
      if (rest.starts_with(',')) rest = trim(rest.substr(1));
    }
    return shape;
  }

 private:
  // The text from a key's value on.
  std::string_view value_of(std::string_view key) const {
    const size_t at = std::min(text_.find(fmt::format("'{}'", key)), text_.find(fmt::format("\"{}\"", key)));
    if (at == std::string_view::npos) reject(key);
    const std::string_view rest = trim(text_.substr(at + key.size() + 2));
    if (!rest.starts_with(':')) reject(key);
    return trim(rest.substr(1));
  }

  [[noreturn]] void reject(std::string_view key) const {
    throw InputError("{}: the .npy header is damaged: it has no valid '{}'", name_, key);
  }

  std::string_view text_;
  const std::string& name_;
};

std::string take_header_bytes(ByteStream& stream, size_t count) {
  std::string bytes(count, '\0');
  if (stream.read(bytes) < count) throw InputError("{}: is cut short inside its .npy header", stream.name());
  return bytes;
}

}  // namespace

bool is_npy(ByteStream& stream) { return stream.peek(kNpyMagic.size()) == kNpyMagic; }

ArrayHeader read_npy_header(ByteStream& stream) {
  const int version = static_cast<unsigned char>(take_header_bytes(stream, kNpyMagic.size() + 2)[kNpyMagic.size()]);
  if (version < 1 || version > 3)
    throw InputError("{}: has version {} of the .npy format; expected 1, 2 or 3", stream.name(), version);
  const ElementType length_type{ElementType::Kind::unsigned_integer, version == 1 ? 2U : 4U};
  int64_t length = 0;
  decode_integers(length_type, take_header_bytes(stream, length_type.size).data(), {&length, 1});
  if (length > kMaxNpyHeader)
    throw InputError("{}: the .npy header is longer than the limit of {}", stream.name(), format_bytes(kMaxNpyHeader));
  const std::string text = take_header_bytes(stream, length);
  const NpyDictionary dictionary(text, stream.name());
  return {dictionary.type(), dictionary.shape(), dictionary.fortran_order()};
}

Tensor read_npy(const std::string& path) { return ArrayReader(ByteStream::open(path, path)).read_all(); }

void append_elements(const TensorView& tensor, std::string& bytes) {
  if (tensor.dtype == DType::boolean) {
    for (const float value : tensor.floats()) bytes.push_back(value != 0 ? 1 : 0);
  } else {
    bytes.append(static_cast<const char*>(tensor.data), tensor.bytes().size());
  }
}

std::string encode_npy(const TensorView& tensor) {
  constexpr size_t kAlignment = 64;
  std::string_view code = tensor.dtype == DType::int64 ? "<i8" : "<f4";
  if (tensor.dtype == DType::boolean) code = "|b1";
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", code,
                                   fmt::join(tensor.shape, ", "), tensor.shape.size() == 1 ? "," : "");
  header.append(kAlignment - 1 - (kNpyMagic.size() + 4 + header.size()) % kAlignment, ' ').push_back('\n');
  std::string bytes(kNpyMagic);
  bytes += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  bytes += header;
  append_elements(tensor, bytes);
  return bytes;
}

}  // namespace tapdbg
