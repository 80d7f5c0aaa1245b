#include "tapdbg/data/encoding.h"

#include <algorithm>
#include <cmath>

#include "tapdbg/data/vocabulary.h"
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

void expand_row(const float* row, int64_t width, std::span<const FieldEncoding::Category> categories, float* out) {
  int64_t next = 0;
  for (const auto& [element, ranks] : categories) {
    out = std::copy(row + next, row + element, out);
    const bool missing = std::isnan(row[element]);
    std::fill_n(out, ranks.size(), missing ? NAN : 0);
    if (!missing && row[element] != Vocabulary::kUnknown) out[ranks[static_cast<size_t>(row[element])]] = 1;
    out += ranks.size();
    next = element + 1;
  }
  std::copy(row + next, row + width, out);
}

// Writes one field of the samples that start at `slots`. Each kind of field has a loop of its own, for the small ones'
// sake.
void encode_field(const StoredField& stored, const FieldEncoding& encoding, const float* rows, int64_t stride,
                  std::span<const int64_t> slots, float* out) {
  const int64_t width = encoding.width;
  const int64_t row_count = encoding.row_count;
  const float* field = rows + encoding.first_row * stride + stored.offset;
  const auto for_each_row = [&](const auto& copy) {
    float* to = out;
    for (const int64_t slot : slots)
      for (int64_t t = 0; t < row_count; ++t, to += width) copy(field + (slot + t) * stride, to);
  };
  if (stored.is_bytes) {
    for_each_row([&](const float* from, float* to) {
      decode_floats(kUint8, reinterpret_cast<const char*>(from), {to, static_cast<size_t>(width)});
    });
  } else if (!encoding.categories.empty()) {
    for_each_row([&](const float* from, float* to) { expand_row(from, stored.width, encoding.categories, to); });
  } else if (!encoding.class_ids.empty()) {
    for_each_row([&](const float* from, float* to) {
      *to = std::isnan(*from) ? *from : static_cast<float>(encoding.class_ids[static_cast<size_t>(*from)]);
    });
  } else if (width == 1) {
    for_each_row([](const float* from, float* to) { *to = *from; });
  } else {
    for_each_row([&](const float* from, float* to) { std::copy_n(from, width, to); });
  }
  if (encoding.means.empty()) return;
  for_each_row([&](const float*, float* to) {
    for (int64_t i = 0; i < width; ++i) to[i] = std::isnan(to[i]) ? encoding.means[i] : to[i];
  });
}

}  // namespace

void prefetch_rows(const RowFormat& format, const float* rows, std::span<const int64_t> slots) {
  constexpr size_t kMostFloats = 4096;  // More would be pushed out of the cache again, or stall the caller.
  const int64_t stride = format.stride;
  for (const int64_t slot : slots.first(std::min(slots.size(), kMostFloats / (stride + 1)))) {
    prefetch<Cache::second>(rows + slot * stride, stride - 1);
    prefetch<Cache::second>(rows + slot * stride + stride - 1);
  }
}

void Encoding::add(Field field, FieldEncoding encoding) {
  encoding.width = element_count(field.shape);
  fields.push_back(std::move(field));
  encodings.push_back(std::move(encoding));
}

void Encoding::keep_first(size_t count) {
  fields.resize(count);
  encodings.resize(count);
}

void Encoding::encode(const RowFormat& format, const float* rows, std::span<const int64_t> slots,
                      const BatchBuffers& out, int64_t at) const {
  constexpr int64_t kSideBySide = 8;
  const int64_t stride = format.stride;
  const int64_t count = std::ssize(slots);
  for (size_t field = 0; field < std::min(fields.size(), out.fields.size()); ++field) {
    if (out.fields[field] == nullptr) continue;
    const StoredField& stored = format.fields[field];
    const FieldEncoding& encoding = encodings[field];
    const int64_t size = encoding.width * encoding.row_count;
    const auto encode_samples = [&](int64_t first, int64_t last) {
      const int64_t together = field == 0 && size >= kLineFloats ? kSideBySide : last - first;
      for (int64_t i = first; i < last; i += together) {
        const std::span<const int64_t> some = slots.subspan(i, std::min(together, last - i));
        float* samples = out.fields[field] + (at + i) * size;
        if (field == 0) touch_lines(rows, stride, some, size, samples);
        encode_field(stored, encoding, rows, stride, some, samples);
      }
    };
    out.pool != nullptr ? out.pool->split(count, 1, count * size / 4, encode_samples) : encode_samples(0, count);
  }
}

int64_t Encoding::rows_after(Cell cell) const {
  return encodings[cell.field].first_row + cell.element / encodings[cell.field].width;
}

Cell Encoding::stored_cell(Cell cell) const {
  cell.element %= encodings[cell.field].width;
  for (const auto& [element, ranks] : encodings[cell.field].categories)
    if (cell.element > element) cell.element = std::max(element, cell.element - std::ssize(ranks) + 1);
  return cell;
}

}  // namespace tapdbg
