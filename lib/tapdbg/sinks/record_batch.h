#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "tapdbg/base/buffer.h"
#include "tapdbg/stream/record_text.h"

namespace tapdbg {

// Copies of tensor events, to be turned into text later and by any thread. Its memory is kept for the next use.
class RecordBatch {
 public:
  static constexpr int64_t kMostCellsInPiece = 16384;

  // Copies the cells of `event` that `piece` names.
  void add(const Piece& piece, const TensorEvent& event, const Histogram& histogram);
  // Turns what was added into text(), and forgets it. Allocates nothing, so it cannot fail.
  void format() noexcept;

  std::string_view text() const { return {text_.data(), text_size_}; }
  bool empty() const { return used_ == 0; }
  // Large enough for one write to pay, and small enough to stay in the cache.
  bool full() const { return used_ >= (size_t{128} << 10) || text_room_ >= (size_t{1} << 20); }

 private:
  // Unlike a vector it leaves new room untouched, so pages that the text never reaches cost nothing.
  class Bytes {
   public:
    char* data() const { return bytes_.get(); }
    void reserve(size_t size);

   private:
    Malloced<char> bytes_;
    size_t capacity_ = 0;
  };

  void append(const void* bytes, size_t size);

  Bytes copies_;
  size_t used_ = 0;
  Bytes text_;
  size_t text_room_ = 0;
  size_t text_size_ = 0;
};

}  // namespace tapdbg
