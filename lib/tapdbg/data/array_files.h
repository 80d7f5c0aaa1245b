#pragma once

#include <string>
#include <vector>

#include "tapdbg/data/data_file.h"
#include "tapdbg/data/data_spec.h"
#include "tapdbg/data/row_files.h"

namespace tapdbg {

// The arrays of one field, which are joined along their first axis.
struct ArraySeries {
  explicit ArraySeries(const ArraySpec& spec);

  int64_t rows() const { return starts.back(); }
  size_t file_of(int64_t row) const;
  std::string name_of(size_t file) const;

  FieldId field;
  std::vector<DataFile> files;
  std::vector<int64_t> starts{0};  // The first row of each file, and then the total.
  Shape sample_shape;
  bool all_bytes = true;
};

// Rows from .npy, .npz and IDX files. The fields need not be cut into files at the same rows; the first one's count.
class ArrayFiles final : public RowFiles {
 public:
  explicit ArrayFiles(const std::vector<ArraySpec>& arrays);

  std::vector<Field> fields() const;

  RowFormat format() const override;
  size_t file_count() const override { return series_[0].files.size(); }
  std::unique_ptr<RowCursor> open(size_t file) override;
  Source locate(size_t file, int64_t row, std::optional<Cell> cell) const override;
  std::unique_ptr<SourceReader> open_sources(std::span<const int64_t> starts) const override;
  std::string place(size_t file, int64_t row, Cell cell) const override;
  std::vector<std::string> paths() const override;

 private:
  std::vector<ArraySeries> series_;
};

}  // namespace tapdbg
