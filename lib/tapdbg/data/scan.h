#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "tapdbg/base/buffer.h"
#include "tapdbg/data/data_spec.h"
#include "tapdbg/data/row_files.h"

namespace tapdbg {

// What a row costs in memory: itself, its position, and its place in a shuffled order.
inline uint64_t bytes_per_row(const RowFormat& format) { return format.stride * sizeof(float) + 2 * sizeof(int64_t); }

// Floats that can grow without being held twice, which a vector cannot promise.
class RowStore {
 public:
  float* data() const { return floats_.get(); }
  void resize(size_t count);

 private:
  Malloced<float> floats_;
  size_t count_ = 0;
};

// One pass over some files. It checks every cell, counts the rows, and keeps them if they fit in `memory`.
// Positions count rows across the files, dropped ones too.
class Scan {
 public:
  Scan(std::shared_ptr<RowFiles> files, Missing missing, uint64_t memory, std::optional<ProbeUse> probe);

  RowFiles& files() const { return *files_; }
  int64_t rows() const { return starts_.back(); }
  int64_t start_of(size_t file) const { return starts_[file]; }  // One past the last file gives the total.
  const std::vector<bool>& usable() const { return usable_; }    // By position: false for a dropped row.
  const float* stored() const { return store_.data(); }          // Null if the rows must be streamed.
  Source locate(int64_t position, std::optional<Cell> cell) const;
  std::unique_ptr<SourceReader> open_sources() const { return files_->open_sources(starts_); }

  // Whether a missing value in such a field stays NaN, and its row is used.
  bool keeps_gaps_in(FieldKind kind) const {
    return missing_ == Missing::keep || (probe_ == ProbeUse::predict && kind != FieldKind::input);
  }

  // By field, over the usable rows. Those of inputs are not taken.
  const std::vector<ValueRange>& ranges() const { return ranges_; }
  // By field: where its first target is missing, if missing values are to be filled in.
  const std::map<size_t, std::string>& missing_targets() const { return missing_targets_; }

 private:
  void inspect(const float* row, size_t file);

  std::shared_ptr<RowFiles> files_;
  RowFormat format_;
  Missing missing_;
  std::optional<ProbeUse> probe_;
  std::vector<int64_t> starts_{0};
  std::vector<bool> usable_;
  RowStore store_;
  std::vector<ValueRange> ranges_;
  std::map<size_t, std::string> missing_targets_;
};

}  // namespace tapdbg
