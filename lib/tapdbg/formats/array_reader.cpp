#include "tapdbg/formats/array_reader.h"

#include <algorithm>
#include <cstring>

#include "tapdbg/base/error.h"
#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/machine.h"
#include "tapdbg/base/text.h"
#include "tapdbg/formats/idx.h"
#include "tapdbg/formats/npy.h"

namespace tapdbg {
namespace {

ArrayHeader read_array_header(ByteStream& stream) {
  if (is_npy(stream)) return read_npy_header(stream);
  if (is_idx(stream)) return read_idx_header(stream);
  if (stream.peek(4) == "PK\3\4")
    throw InputError("{}: is a zip archive; unzip it, or name one array of an .npz file, as in data.npz:x",
                     stream.name());
  throw InputError("{}: is not an array; expected a .npy file as numpy.save writes it, or an IDX file", stream.name());
}

// A file may hold more than a tensor can, as long as each of its rows fits one.
uint64_t stored_size(const ArrayHeader& header, const std::string& name) {
  if (header.shape.empty()) return header.type.size;
  uint64_t size = header.type.size;
  try {
    Shape row = header.shape;
    row[0] = 1;
    size *= element_count(row);
  } catch (const InputError& error) {
    throw InputError("{}: {}", name, error.what());
  }
  if (__builtin_mul_overflow(size, header.shape[0], &size))
    throw InputError("{}: the shape {} is too large for any file", name, to_string(header.shape));
  return size;
}

}  // namespace

bool is_array(ByteStream& stream) { return is_npy(stream) || is_idx(stream); }

ArrayReader::ArrayReader(ByteStream stream)
    : stream_(std::move(stream)), header_(read_array_header(stream_)), size_(stored_size(header_, stream_.name())) {
  if (size_ > std::max(stream_.most_bytes_left(), kMaxDecompressedBytes))
    throw InputError("{}: the shape {} needs {}: the file is cut short, or past the limit of {} after gzip",
                     stream_.name(), to_string(header_.shape), format_bytes(size_),
                     format_bytes(kMaxDecompressedBytes));
  if (size_ > stream_.most_bytes_left()) reject_as_short();
  if (header_.shape.size() < 2 || size_ == 0) header_.fortran_order = false;
}

void ArrayReader::reject_as_short() const {
  throw InputError("{}: is cut short: the shape {} needs {} bytes of data", stream_.name(), to_string(header_.shape),
                   size_);
}

void ArrayReader::take(std::span<char> out) {
  if (stream_.read(out) < out.size()) reject_as_short();
  // Looking past the end also makes gzip compare its checksum.
  if ((header_.fortran_order || position_ + out.size() == size_) && !stream_.peek(1).empty())
    throw InputError("{}: holds more data than the shape {} needs; expected one array to a file", stream_.name(),
                     to_string(header_.shape));
}

void ArrayReader::reorder() {
  require_memory(2 * size_, stream_.name() + ", an array in Fortran order,");
  std::vector<char> stored(size_);
  take(stored);
  reordered_.resize(size_);
  const Shape& shape = header_.shape;
  const std::vector<int64_t> strides = strides_of(shape);
  const size_t width = header_.type.size;
  Index index(shape.size());
  int64_t element = 0;
  for (uint64_t from = 0; from < size_; from += width) {
    if (from % (1 << 20) == 0) check_interrupt();
    std::memcpy(&reordered_[element * width], &stored[from], width);
    for (size_t axis = 0; axis < shape.size(); ++axis) {  // Counts up with the first axis fastest.
      element += strides[axis];
      if (++index[axis] < shape[axis]) break;
      element -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

void ArrayReader::read_stored(std::span<char> out) {
  if (header_.fortran_order) {
    if (reordered_.empty()) reorder();
    std::copy_n(reordered_.data() + position_, out.size(), out.begin());
  } else {
    take(out);
  }
  position_ += out.size();
}

void ArrayReader::read(std::span<float> out) {
  constexpr size_t kBlockElements = size_t{16} << 10;
  while (!out.empty()) {
    const size_t count = std::min(out.size(), kBlockElements);
    block_.resize(count * header_.type.size);
    read_stored(block_);
    decode_floats(header_.type, block_.data(), out.first(count));
    out = out.subspan(count);
  }
}

void ArrayReader::skip(int64_t elements) {
  if (!header_.fortran_order) stream_.skip(elements * header_.type.size);
  position_ += elements * header_.type.size;
}

Tensor ArrayReader::read_all() {
  Tensor tensor(header_.shape);
  read(tensor.floats());
  return tensor;
}

}  // namespace tapdbg
