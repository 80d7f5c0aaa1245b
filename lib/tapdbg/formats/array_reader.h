#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tapdbg/base/tensor.h"
#include "tapdbg/formats/byte_stream.h"
#include "tapdbg/formats/element_type.h"

namespace tapdbg {

struct ArrayHeader {
  ElementType type;
  Shape shape;
  bool fortran_order = false;
};

// Whether a stream starts as a .npy or an IDX file does.
bool is_array(ByteStream& stream);

// Reads the elements of a .npy or IDX file in row-major order. A file in Fortran order is held in memory whole.
class ArrayReader {
 public:
  explicit ArrayReader(ByteStream stream);

  const ArrayHeader& header() const { return header_; }
  // The next elements. To read the last one is also to check that the file ends there.
  void read(std::span<float> out);
  void read_stored(std::span<char> out);
  void skip(int64_t elements);

  Tensor read_all();

 private:
  [[noreturn]] void reject_as_short() const;
  void take(std::span<char> out);
  void reorder();

  ByteStream stream_;
  ArrayHeader header_;
  uint64_t size_ = 0;  // In bytes, as is the position.
  uint64_t position_ = 0;
  std::vector<char> reordered_;
  std::vector<char> block_;
};

}  // namespace tapdbg
