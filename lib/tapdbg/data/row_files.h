#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/data/dataset.h"

namespace tapdbg {

// How a sample lies in memory: its features, and then its target as floats. A missing value is a NaN, and a text is
// the number that its Vocabulary gave it. Rows are a whole number of floats long.
struct RowFormat {
  int64_t features = 0;
  int64_t targets = 0;
  bool features_are_bytes = false;  // Images stay a quarter of the size.

  int64_t target_offset() const { return features_are_bytes ? (features + 3) / 4 : features; }
  int64_t stride() const { return target_offset() + targets; }
};

// Reads the rows of one file, front to back.
class RowCursor {
 public:
  virtual ~RowCursor() = default;
  // Both return how many rows there were, which is less than `count` only at the end of the file.
  virtual int64_t read(float* rows, int64_t count) = 0;
  virtual int64_t skip(int64_t count) = 0;
};

// Tables or arrays, as rows. Once each file has been read through, nothing in it changes, so threads may share it.
class RowFiles {
 public:
  virtual ~RowFiles() = default;

  virtual RowFormat format() const = 0;
  virtual size_t file_count() const = 0;
  virtual std::unique_ptr<RowCursor> open(size_t file) = 0;
  // `row` counts within the file, and the cell is one of the stored row.
  virtual Source locate(size_t file, int64_t row, std::optional<Cell> cell) const = 0;
  // The same, to start an error with.
  virtual std::string place(size_t file, int64_t row, Cell cell) const = 0;
  // By file, and then any that hold only targets.
  virtual std::vector<std::string> paths() const = 0;
};

}  // namespace tapdbg
