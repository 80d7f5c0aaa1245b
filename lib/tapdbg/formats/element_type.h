#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tapdbg {

// How a file stores one number.
struct ElementType {
  enum class Kind : uint8_t { boolean, signed_integer, unsigned_integer, real, brain_float };
  Kind kind = Kind::real;
  size_t size = sizeof(float);
  bool big_endian = false;

  bool is_integer() const { return kind == Kind::signed_integer || kind == Kind::unsigned_integer; }
  bool operator==(const ElementType&) const = default;
};
inline constexpr ElementType kUint8{ElementType::Kind::unsigned_integer, 1};

// Converts out.size() stored elements, which need no alignment. Reals round to nearest, and subnormals are flushed.
void decode_floats(ElementType type, const char* stored, std::span<float> out);
void decode_integers(ElementType type, const char* stored, std::span<int64_t> out);

}  // namespace tapdbg
