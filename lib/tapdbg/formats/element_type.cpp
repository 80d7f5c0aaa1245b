#include "tapdbg/formats/element_type.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <type_traits>

#include "tapdbg/base/tensor.h"

namespace tapdbg {
namespace {

static_assert(std::endian::native == std::endian::little);

template <typename Stored, typename Out, typename Convert = std::identity>
void decode_each(bool big_endian, const char* __restrict stored, std::span<Out> out, Convert convert = {}) {
  Stored value;
  if (big_endian && sizeof value > 1) {
    std::array<char, sizeof value> bytes;
    for (size_t i = 0; i < out.size(); ++i) {
      std::reverse_copy(stored + i * sizeof value, stored + (i + 1) * sizeof value, bytes.begin());
      std::memcpy(&value, bytes.data(), sizeof value);
      out[i] = static_cast<Out>(convert(value));  // NOLINT(bugprone-signed-char-misuse): int8 is a number here.
    }
    return;
  }
  for (size_t i = 0; i < out.size(); ++i) {
    std::memcpy(&value, stored + i * sizeof value, sizeof value);
    out[i] = static_cast<Out>(convert(value));  // NOLINT(bugprone-signed-char-misuse)
  }
}

template <typename Signed, typename Out>
void decode_either_sign(ElementType type, const char* stored, std::span<Out> out) {
  if (type.kind == ElementType::Kind::signed_integer) return decode_each<Signed>(type.big_endian, stored, out);
  decode_each<std::make_unsigned_t<Signed>>(type.big_endian, stored, out);
}

template <typename Out>
void decode_whole_numbers(ElementType type, const char* stored, std::span<Out> out) {
  if (type.size == 1) return decode_either_sign<int8_t>(type, stored, out);
  if (type.size == 2) return decode_either_sign<int16_t>(type, stored, out);
  if (type.size == 4) return decode_either_sign<int32_t>(type, stored, out);
  decode_either_sign<int64_t>(type, stored, out);
}

float from_half(uint16_t bits) {
  const uint32_t exponent = bits >> 10 & 0x1fU;
  const uint32_t fraction = bits & 0x3ffU;
  const float size = exponent == 0
                         ? static_cast<float>(fraction) * 0x1p-24F
                         : std::bit_cast<float>((exponent == 0x1f ? 0xffU : exponent + 112) << 23 | fraction << 13);
  return (bits & 0x8000U) != 0 ? -size : size;
}

void decode_reals(ElementType type, const char* stored, std::span<float> out) {
  const bool big = type.big_endian;
  if (type.kind == ElementType::Kind::brain_float)
    return decode_each<uint16_t>(big, stored, out, [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
  if (type.size == 2) return decode_each<uint16_t>(big, stored, out, from_half);
  if (type.size == 4) return decode_each<float>(big, stored, out);
  if (type.size == 8) return decode_each<double>(big, stored, out);
  decode_each<long double>(big, stored, out);
}

}  // namespace

void decode_floats(ElementType type, const char* stored, std::span<float> out) {
  if (type.is_integer()) return decode_whole_numbers(type, stored, out);
  if (type.kind == ElementType::Kind::boolean)
    return decode_each<uint8_t>(false, stored, out, [](uint8_t byte) { return byte != 0; });
  decode_reals(type, stored, out);
  flush_subnormals(out);
}

void decode_integers(ElementType type, const char* stored, std::span<int64_t> out) {
  decode_whole_numbers(type, stored, out);
}

}  // namespace tapdbg
