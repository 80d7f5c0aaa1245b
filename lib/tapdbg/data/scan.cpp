#include "tapdbg/data/scan.h"

#include <algorithm>
#include <cmath>
#include <new>
#include <span>

#include "tapdbg/base/buffer.h"
#include "tapdbg/base/error.h"
#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/machine.h"

namespace tapdbg {
namespace {

// The index of the first NaN, or `count`.
int64_t first_gap(const float* values, int64_t count) {
  int gaps = 0;
  for (int64_t i = 0; i < count; ++i) gaps |= std::isnan(values[i]) ? 1 : 0;  // Without an exit, this vectorizes.
  return gaps == 0 ? count : std::find_if(values, values + count, [](float v) { return std::isnan(v); }) - values;
}

}  // namespace

void RowStore::resize(size_t count) {
  if (count > count_)
    require_memory((count - count_) * sizeof(float), "more data (a lower data.memory would stream it)");
  reallocate(floats_, std::max<size_t>(count, 1));
  count_ = count;
  prefer_huge_pages(data(), count * sizeof(float));
}

Scan::Scan(std::shared_ptr<RowFiles> files, Missing missing, uint64_t memory)
    : files_(std::move(files)), format_(files_->format()), missing_(missing) {
  const int64_t stride = format_.stride();
  const int64_t block = 1 + (16 << 10) / stride;
  const auto most_held = static_cast<int64_t>(memory / bytes_per_row(format_));
  int64_t capacity = 0;
  bool holding = true;
  for (const std::string& path : files_->paths()) guards_.emplace_back(path);
  for (size_t file = 0; file < files_->file_count(); ++file) {
    const auto cursor = files_->open(file);
    for (int64_t count = block; count == block;) {
      check_interrupt();
      const int64_t first = holding ? std::ssize(usable_) : 0;
      if (first + block > capacity) {
        capacity = std::min(first + first / 4, most_held) + block;
        store_.resize(capacity * stride);
      }
      float* rows = store_.data() + first * stride;
      count = cursor->read(rows, block);
      for (int64_t i = 0; i < count; ++i) inspect(rows + i * stride, file);
      if (holding && std::ssize(usable_) > most_held) {
        holding = false;
        store_.resize(block * stride);
      }
    }
    starts_.push_back(std::ssize(usable_));
  }
  if (holding) return;
  store_ = {};
  for (FileGuard& guard : guards_) guard.remember_content();
}

void Scan::inspect(const float* row, size_t file) {
  const float* targets = row + format_.target_offset();
  const int64_t in_target = first_gap(targets, format_.targets);
  const int64_t in_features = format_.features_are_bytes ? format_.features : first_gap(row, format_.features);
  const bool complete = in_features == format_.features && in_target == format_.targets;
  const int64_t row_in_file = std::ssize(usable_) - starts_.back();
  if (!complete && missing_ == Missing::error) {
    const Cell cell = in_features < format_.features ? Cell{false, in_features} : Cell{true, in_target};
    throw InputError(
        R"({}: the value is missing (empty, NA, NaN, null or ?); set data.missing to "drop", "mean" or "keep")",
        files_->place(file, row_in_file, cell));
  }
  if (in_target < format_.targets && missing_ == Missing::mean && !missing_target)
    missing_target = files_->place(file, row_in_file, {true, in_target});
  usable_.push_back(complete || missing_ != Missing::drop);
  if (!complete && missing_ == Missing::drop) return;
  for (const float target : std::span(targets, format_.targets)) {
    if (std::isnan(target)) continue;
    least_target = std::min(least_target, target);
    greatest_target = std::max(greatest_target, target);
    whole_targets = whole_targets && std::isfinite(target) && target == std::trunc(target);
  }
}

Source Scan::locate(int64_t position, std::optional<Cell> cell) const {
  if (position < 0 || position >= rows()) throw InputError("there is no row {}; the data has {}", position, rows());
  const size_t file = std::ranges::upper_bound(starts_, position) - starts_.begin() - 1;
  return files_->locate(file, position - starts_[file], cell);
}

}  // namespace tapdbg
