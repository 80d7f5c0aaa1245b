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

Scan::Scan(std::shared_ptr<RowFiles> files, Missing missing, uint64_t memory, std::optional<ProbeUse> probe)
    : files_(std::move(files)),
      format_(files_->format()),
      missing_(missing),
      probe_(probe),
      ranges_(format_.fields.size()) {
  const int64_t stride = format_.stride;
  const int64_t block = 1 + (16 << 10) / stride;
  const auto most_held = static_cast<int64_t>(memory / bytes_per_row(format_));
  int64_t capacity = 0;
  bool holding = true;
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
  if (!holding) store_ = {};
}

void Scan::inspect(const float* row, size_t file) {
  bool complete = true;
  for (size_t i = 0; i < format_.fields.size(); ++i) {
    const StoredField& field = format_.fields[i];
    const int64_t gap = field.is_bytes ? field.width : first_gap(row + field.offset, field.width);
    if (gap == field.width || keeps_gaps_in(field.kind)) continue;
    complete = false;
    const auto place = [&] { return files_->place(file, std::ssize(usable_) - starts_.back(), {i, gap}); };
    if (missing_ == Missing::error)
      throw InputError(
          R"({}: the value is missing (empty, NA, NaN, null or ?); set data.missing to "drop", "mean" or "keep")",
          place());
    if (field.kind == FieldKind::target && missing_ == Missing::mean && !missing_targets_.contains(i))
      missing_targets_[i] = place();
  }
  usable_.push_back(complete || missing_ != Missing::drop);
  for (size_t i = 0; i < format_.fields.size() && usable_.back(); ++i) {
    const StoredField& field = format_.fields[i];
    if (field.kind == FieldKind::input) continue;
    for (const float value : std::span(row + field.offset, field.width)) ranges_[i].add(value);
  }
}

Source Scan::locate(int64_t position, std::optional<Cell> cell) const {
  if (position < 0 || position >= rows()) throw InputError("there is no row {}; the data has {}", position, rows());
  const size_t file = std::ranges::upper_bound(starts_, position) - starts_.begin() - 1;
  return files_->locate(file, position - starts_[file], cell);
}

}  // namespace tapdbg
