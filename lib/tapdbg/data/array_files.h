#pragma once

#include <string>
#include <vector>

#include "tapdbg/data/row_files.h"

namespace tapdbg {

// Arrays that are joined along their first axis.
struct ArraySeries {
  explicit ArraySeries(std::vector<std::string> files);

  int64_t rows() const { return starts.back(); }
  size_t file_of(int64_t row) const;

  std::vector<std::string> paths;
  std::vector<int64_t> starts{0};  // The first row of each file, and then the total.
  Shape sample_shape;
  bool all_bytes = true;
};

// Features and targets from .npy and IDX files. The two need not be cut into files at the same rows.
class ArrayFiles final : public RowFiles {
 public:
  ArrayFiles(std::vector<std::string> x, std::vector<std::string> y);

  // A single number for each sample counts as one feature.
  Shape x_shape() const { return x_.sample_shape.empty() ? Shape{1} : x_.sample_shape; }
  std::optional<Shape> y_shape() const { return y_.paths.empty() ? std::nullopt : std::optional(y_.sample_shape); }

  RowFormat format() const override;
  size_t file_count() const override { return x_.paths.size(); }
  std::unique_ptr<RowCursor> open(size_t file) override;
  Source locate(size_t file, int64_t row, std::optional<Cell> cell) const override;
  std::string place(size_t file, int64_t row, Cell cell) const override;
  std::vector<std::string> paths() const override;

 private:
  ArraySeries x_;
  ArraySeries y_;
};

}  // namespace tapdbg
