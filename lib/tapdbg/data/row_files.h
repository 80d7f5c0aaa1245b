#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tapdbg/data/dataset.h"

namespace tapdbg {

// Where a field lies in a row. A missing value is a NaN, and a text is the number that its Vocabulary gave it.
struct StoredField {
  FieldKind kind = FieldKind::input;
  int64_t offset = 0;     // In floats.
  int64_t width = 0;      // In elements.
  bool is_bytes = false;  // Images stay a quarter of the size.
};

// How a row lies in memory: its fields one after another, each a whole number of floats long.
struct RowFormat {
  void add(FieldKind kind, int64_t width, bool is_bytes = false) {
    fields.push_back({kind, stride, width, is_bytes});
    stride += is_bytes ? (width + 3) / 4 : width;
  }

  std::vector<StoredField> fields;
  int64_t stride = 0;
};

// Reads the rows of one file, front to back.
class RowCursor {
 public:
  virtual ~RowCursor() = default;
  // Returns how many rows there were, which is less than `count` only at the end of the file.
  virtual int64_t read(float* rows, int64_t count) = 0;
  // The file must have that many rows left.
  virtual void skip(int64_t count) = 0;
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
  // Its rows count across the files. `starts` has the first row of each file, and then the total.
  virtual std::unique_ptr<SourceReader> open_sources(std::span<const int64_t> starts) const = 0;
  // The same as locate(), to start an error with.
  virtual std::string place(size_t file, int64_t row, Cell cell) const = 0;
  // By file, and then those of the other fields, if they have their own.
  virtual std::vector<std::string> paths() const = 0;
};

}  // namespace tapdbg
