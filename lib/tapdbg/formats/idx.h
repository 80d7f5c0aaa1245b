#pragma once

#include "tapdbg/formats/array_reader.h"

namespace tapdbg {

// IDX, the format of MNIST: two zero bytes, a type code, the rank, 32-bit sizes and the elements, all big-endian.
bool is_idx(ByteStream& stream);
ArrayHeader read_idx_header(ByteStream& stream);

}  // namespace tapdbg
