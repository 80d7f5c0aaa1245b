#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tapdbg/json/json_line.h"
#include "tapdbg/watch/event.h"

// What the records of a stream look like. docs/watching.md describes the same for users.

namespace tapdbg {

inline constexpr size_t kHistogramBins = 20;
using Histogram = std::array<int64_t, kHistogramBins>;

// A tensor record, or a run of its values, apart from what varies in length. Large tensors are cut into pieces, so that
// memory stays bounded and two threads can format one tensor.
struct Piece {
  Moment moment;
  Show show;
  DType dtype;
  Stats stats;
  int64_t least;  // Of int64 elements, which the doubles in `stats` may have rounded.
  int64_t greatest;
  int64_t first;  // This piece holds cells [first, first + count) of `total`.
  int64_t count;
  int64_t total;
  bool empty;  // A cell is an element, or in a tensor without any, an innermost "[]".
};

// The whole of an event as one piece.
Piece whole_piece(const TensorEvent& event);

struct PieceView {
  const Piece& piece;
  std::string_view name;
  std::span<const int64_t> shape;
  const Histogram* histogram;  // If it is shown.
  const void* elements;        // From `piece.first` on.
};

// Writes at `out`, which must have piece_room() bytes, and returns the end. The last piece ends the line.
char* write_piece(char* out, const PieceView& view);
size_t piece_room(const Piece& piece, std::string_view name, size_t rank);

// The "value" of its record.
std::string values_json(const TensorView& tensor);

// The fields that a record about one moment starts with.
JsonLine begin_record(std::string_view type, const Moment& moment);
JsonLine source_json(const Source& source);
// Adds "code", if there is any.
JsonLine& add_code(JsonLine& record, const std::shared_ptr<const Code>& code);

// A whole line.
std::string stop_record(const Stop& stop);

// A number that may have been a counter, a float32 or neither, written as what it was.
std::string number_json(double value);

}  // namespace tapdbg
