#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tapdbg/data/row_files.h"

namespace tapdbg {

// How one field of a sample is made from stored rows: texts become class ids or one-hot columns, and gaps means.
struct FieldEncoding {
  // A stored column that becomes one column for each of its texts.
  struct Category {
    int64_t element = 0;
    std::vector<int32_t> ranks;
  };

  int64_t width = 0;                 // The floats that one row gives.
  std::vector<Category> categories;  // In the order of their elements.
  std::vector<int32_t> class_ids;    // Empty unless the field is a target of text.
  std::vector<float> means;          // Empty unless gaps are filled.
  // The rows that the field takes, counted from the sample's first.
  int64_t first_row = 0;
  int64_t row_count = 1;
};

// Turns stored rows into samples.
struct Encoding {
  void add(Field field, FieldEncoding encoding = {});
  void keep_first(size_t count);

  // Writes the samples that start at `slots` of `rows` into a batch, from its sample `at` on. It leaves out.rows alone.
  void encode(const RowFormat& format, const float* rows, std::span<const int64_t> slots, const BatchBuffers& out,
              int64_t at = 0) const;
  // Where an element of a sample comes from: so many rows after the sample's first, and there this cell.
  int64_t rows_after(Cell cell) const;
  Cell stored_cell(Cell cell) const;

  std::vector<Field> fields;
  std::vector<FieldEncoding> encodings;  // One for each field.
};

// Starts fetching the next batch's rows, so that they arrive while this one is trained on.
void prefetch_rows(const RowFormat& format, const float* rows, std::span<const int64_t> slots);

}  // namespace tapdbg
