#include "tapdbg/formats/idx.h"

#include <optional>

#include "tapdbg/base/error.h"

namespace tapdbg {
namespace {

std::optional<ElementType> idx_type(std::string_view magic) {
  using enum ElementType::Kind;
  if (magic.size() < 4 || magic[0] != 0 || magic[1] != 0) return std::nullopt;
  switch (magic[2]) {
    case 0x08:
      return kUint8;
    case 0x09:
      return ElementType{signed_integer, 1};
    case 0x0b:
      return ElementType{signed_integer, 2, true};
    case 0x0c:
      return ElementType{signed_integer, 4, true};
    case 0x0d:
      return ElementType{real, 4, true};
    case 0x0e:
      return ElementType{real, 8, true};
    default:
      return std::nullopt;
  }
}

}  // namespace

bool is_idx(ByteStream& stream) { return idx_type(stream.peek(4)).has_value(); }

ArrayHeader read_idx_header(ByteStream& stream) {
  const std::string_view magic = stream.peek(4);
  const auto type = idx_type(magic);
  if (!type) throw InputError("{}: is not an IDX file", stream.name());
  ArrayHeader header{*type, Shape(static_cast<unsigned char>(magic[3]))};
  stream.skip(4);
  std::string sizes(4 * header.shape.size(), '\0');
  if (stream.read(sizes) < sizes.size()) throw InputError("{}: is cut short inside its IDX header", stream.name());
  decode_integers({ElementType::Kind::unsigned_integer, 4, true}, sizes.data(), header.shape);
  return header;
}

}  // namespace tapdbg
