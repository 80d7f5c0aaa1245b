#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tapdbg/data/row_files.h"

namespace tapdbg {

// Turns stored rows into samples: texts into class ids and one-hot columns, and gaps into means.
struct Encoding {
  // A stored feature that becomes one column for each of its texts.
  struct Category {
    int64_t element = 0;
    std::vector<int32_t> ranks;
  };

  // Writes the rows at `slots` of `rows` as a batch. It leaves out.rows alone.
  void encode(RowFormat format, const float* rows, std::span<const int64_t> slots, const BatchBuffers& out) const;
  // The stored cell that an element of a sample comes from.
  Cell stored_cell(Cell cell) const;

  Shape x_shape;
  std::optional<Shape> y_shape;
  std::vector<Category> categories;  // In the order of their elements.
  std::vector<int32_t> class_ids;    // Empty unless the target is text.
  std::vector<float> x_means;        // Empty unless gaps are filled.
  std::vector<float> y_means;
};

// Starts fetching the next batch's rows, so that they arrive while this one is trained on.
void prefetch_rows(RowFormat format, const float* rows, std::span<const int64_t> slots);

}  // namespace tapdbg
