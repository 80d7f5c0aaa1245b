#include "tapdbg/data/encoding.h"

#include <algorithm>
#include <cmath>

#include "tapdbg/formats/element_type.h"
#include "tapdbg/kernels/kernels.h"
#include "tapdbg/kernels/thread_pool.h"

namespace tapdbg {
namespace {

// Shuffled rows are far apart, which the processor cannot foresee. Copying one float of each line first, several rows
// side by side, makes them wait for memory together, and takes the lines of `out` back from other cores as a Reclaimer
// does. What is copied means nothing: a sample may be wider than its row, and is written properly next.
void touch_lines(const float* rows, int64_t stride, std::span<const int64_t> slots, int64_t width,
                 volatile float* out) {
  for (int64_t i = 0; i < width; i += kLineFloats)
    for (size_t row = 0; row < slots.size(); ++row)
      out[row * width + i] = rows[slots[row] * stride + std::min(i, stride - 1)];
}

void expand_row(const float* row, int64_t features, std::span<const Encoding::Category> categories, float* out) {
  int64_t next = 0;
  for (const auto& [element, ranks] : categories) {
    out = std::copy(row + next, row + element, out);
    const bool missing = std::isnan(row[element]);
    std::fill_n(out, ranks.size(), missing ? NAN : 0);
    if (!missing) out[ranks[static_cast<size_t>(row[element])]] = 1;
    out += ranks.size();
    next = element + 1;
  }
  std::copy(row + next, row + features, out);
}

void fill_gaps(float* samples, size_t count, std::span<const float> means) {
  for (size_t sample = 0; sample < count && !means.empty(); ++sample, samples += means.size())
    for (size_t i = 0; i < means.size(); ++i) samples[i] = std::isnan(samples[i]) ? means[i] : samples[i];
}

}  // namespace

void prefetch_rows(RowFormat format, const float* rows, std::span<const int64_t> slots) {
  constexpr size_t kMostFloats = 4096;  // More would be pushed out of the cache again, or stall the caller.
  const int64_t stride = format.stride();
  for (const int64_t slot : slots.first(std::min(slots.size(), kMostFloats / (stride + 1)))) {
    prefetch<Cache::second>(rows + slot * stride, stride - 1);
    prefetch<Cache::second>(rows + slot * stride + stride - 1);
  }
}

void Encoding::encode(RowFormat format, const float* rows, std::span<const int64_t> slots,
                      const BatchBuffers& out) const {
  constexpr int64_t kSideBySide = 8;
  const int64_t stride = format.stride();
  const int64_t width = element_count(x_shape);
  const auto encode_features = [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      const float* row = rows + slots[i] * stride;
      float* x = out.x + i * width;
      if ((i - first) % kSideBySide == 0)
        touch_lines(rows, stride, slots.subspan(i, std::min(kSideBySide, last - i)), width, x);
      if (format.features_are_bytes) {
        decode_floats(kUint8, reinterpret_cast<const char*>(row), {x, static_cast<size_t>(width)});
      } else {
        expand_row(row, format.features, categories, x);
      }
    }
    fill_gaps(out.x + first * width, last - first, x_means);
  };
  const int64_t count = out.x != nullptr ? std::ssize(slots) : 0;
  out.pool != nullptr ? out.pool->split(count, 1, count * width / 4, encode_features) : encode_features(0, count);

  if (out.y == nullptr || format.targets == 0) return;
  float* y = out.y;
  for (const int64_t slot : slots) {
    const float* target = rows + slot * stride + format.target_offset();
    if (format.targets > 1) {
      y = std::copy_n(target, format.targets, y);
    } else {
      *y++ = class_ids.empty() || std::isnan(*target) ? *target
                                                      : static_cast<float>(class_ids[static_cast<size_t>(*target)]);
    }
  }
  fill_gaps(out.y, slots.size(), y_means);
}

Cell Encoding::stored_cell(Cell cell) const {
  if (cell.in_target) return cell;
  for (const auto& [element, ranks] : categories)
    if (cell.element > element) cell.element = std::max(element, cell.element - std::ssize(ranks) + 1);
  return cell;
}

}  // namespace tapdbg
