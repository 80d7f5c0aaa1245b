#include "tapdbg/sinks/record_batch.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

namespace tapdbg {
namespace {

// A copy is this header, then the name, the shape, the histogram and the elements, each on a word's boundary.
struct CopyHeader {
  Piece piece;
  size_t name_size;
  size_t rank;

  size_t histogram_size() const { return piece.show.hist ? sizeof(Histogram) : 0; }
  size_t elements_size() const { return piece.empty ? 0 : piece.count * element_size(piece.dtype); }
};

size_t whole_words(size_t size) { return (size + 7) / 8 * 8; }

}  // namespace

void RecordBatch::Bytes::reserve(size_t size) {
  if (size <= capacity_) return;
  const size_t capacity = std::max(size, 2 * capacity_);
  reallocate(bytes_, capacity);
  capacity_ = capacity;
}

void RecordBatch::append(const void* bytes, size_t size) {
  if (size > 0) std::memcpy(copies_.data() + used_, bytes, size);
  used_ += whole_words(size);
}

void RecordBatch::add(const Piece& piece, const TensorEvent& event, const Histogram& histogram) {
  const TensorView& tensor = event.tensor;
  const CopyHeader header{piece, event.name.size(), tensor.shape.size()};
  copies_.reserve(used_ + sizeof header + whole_words(header.name_size) + tensor.shape.size_bytes() +
                  header.histogram_size() + whole_words(header.elements_size()));
  const size_t room = piece_room(piece, event.name, header.rank);
  text_.reserve(text_room_ + room);
  text_room_ += room;
  append(&header, sizeof header);
  append(event.name.data(), header.name_size);
  append(tensor.shape.data(), tensor.shape.size_bytes());
  append(histogram.data(), header.histogram_size());
  if (!piece.empty) append(tensor.bytes().data() + piece.first * element_size(piece.dtype), header.elements_size());
}

void RecordBatch::format() noexcept {
  char* out = text_.data();
  const char* next = copies_.data();
  const auto take = [&next](size_t size) { return std::exchange(next, next + whole_words(size)); };
  while (next != copies_.data() + used_) {
    const auto& header = *reinterpret_cast<const CopyHeader*>(take(sizeof(CopyHeader)));
    const std::string_view name(take(header.name_size), header.name_size);
    const std::span shape(reinterpret_cast<const int64_t*>(take(header.rank * sizeof(int64_t))), header.rank);
    const auto* histogram = reinterpret_cast<const Histogram*>(take(header.histogram_size()));
    out = write_piece(out, {header.piece, name, shape, histogram, take(header.elements_size())});
  }
  text_size_ = out - text_.data();
  used_ = text_room_ = 0;
}

}  // namespace tapdbg
