#include "tapdbg/kernels/patches.h"

#include <algorithm>

#include "tapdbg/base/buffer.h"
#include "tapdbg/base/shape.h"

namespace tapdbg {
namespace {

// It grows during a thread's first steps only.
thread_local Buffer band_memory;
thread_local int64_t band_capacity = 0;

float* thread_band(int64_t floats) {
  if (floats > band_capacity) {
    band_capacity = floats + floats / 4;
    band_memory = Buffer(band_capacity * sizeof(float));
  }
  return reinterpret_cast<float*>(band_memory.data());
}

}  // namespace

void Lattice::set_axis(size_t axis, int64_t count, int64_t first, int64_t stride) {
  counts.at(axis) = count;
  strides.at(axis) = stride;
  origin += first;
}

int64_t Lattice::count_below(int64_t offset) const {
  int64_t rest = offset - origin - 1;
  if (rest < 0) return 0;
  // Finds the last place that does.
  int64_t number = 0;
  for (size_t axis = 0; axis < counts.size(); ++axis) {
    const int64_t index = counts[axis] == 1 ? 0 : std::min(counts[axis] - 1, rest / strides[axis]);
    number = number * counts[axis] + index;
    rest -= index * strides[axis];
  }
  return number + 1;
}

void Lattice::locate(int64_t first, std::span<int64_t> offsets) const {
  std::array<int64_t, 4> index{};
  int64_t offset = origin;
  for (size_t axis = index.size(); axis-- > 0 && first > 0; first /= counts[axis]) {
    index[axis] = first % counts[axis];
    offset += index[axis] * strides[axis];
  }
  const int64_t step = strides[3];
  while (!offsets.empty()) {
    const int64_t run = std::min(counts[3] - index[3], std::ssize(offsets));
    for (int64_t i = 0; i < run; ++i, offset += step) offsets[i] = offset;
    offsets = offsets.subspan(run);
    index[3] += run;
    for (size_t axis = 3; axis > 0 && index[axis] == counts[axis]; --axis) {
      offset += strides[axis - 1] - counts[axis] * strides[axis];
      index[axis] = 0;
      ++index[axis - 1];
    }
  }
}

Patches::Patches(const Windows& windows, int64_t patch_channels, int64_t pitch)
    : channels_(windows.channels), pitch_(pitch) {
  const std::array<WindowAxis, 3>& axes = windows.axes;
  std::vector<int64_t> taps{0};
  for (size_t i = 0; i < axes.size(); ++i) {
    const WindowAxis& axis = axes[i];
    size_[i] = axis.input;
    before_[i] = std::max<int64_t>(0, axis.padding);
    padded_[i] = before_[i] + std::max(axis.input, axis.pixel(axis.output - 1, axis.taps - 1) + 1);
    element_count(std::span(padded_).first(i + 1));  // Refuses what could overflow below.
    std::vector<int64_t> finer;
    for (const int64_t outer : taps)
      for (int64_t tap = 0; tap < axis.taps; ++tap)
        finer.push_back(outer * padded_[i] + before_[i] + axis.pixel(0, tap));
    taps = std::move(finer);
    starts_.counts[i + 1] = axis.output;
  }
  int64_t stride = pitch;
  for (size_t i = axes.size(); i-- > 0; stride *= padded_[i])
    starts_.strides[i + 1] = stride * (axes[i].output > 1 ? axes[i].stride : 1);
  starts_.counts[0] = windows.samples;
  starts_.strides[0] = element_count(std::array{padded_[0], padded_[1], padded_[2], pitch});
  for (const int64_t tap : taps) {
    reach_ = std::max(reach_, tap);
    for (int64_t channel = 0; channel < patch_channels; ++channel) offsets_.push_back(tap * pitch + channel);
  }
}

void Patches::copy_padded(const float* images, int64_t first_pixel, int64_t last_pixel, float* out) const {
  const int64_t width = padded_[2];
  for (int64_t line = first_pixel / width; line * width < last_pixel; ++line) {
    const int64_t begin = std::max<int64_t>(0, first_pixel - line * width);
    const int64_t end = std::min(width, last_pixel - line * width);
    const int64_t plane = line / padded_[1];
    const int64_t y = line % padded_[1] - before_[1];
    const int64_t z = plane % padded_[0] - before_[0];
    if (y < 0 || y >= size_[1] || z < 0 || z >= size_[0]) {
      out = std::fill_n(out, (end - begin) * pitch_, 0.0F);
      continue;
    }
    const int64_t left = std::clamp(before_[2], begin, end);
    const int64_t right = std::clamp(before_[2] + size_[2], begin, end);
    const int64_t first = (((plane / padded_[0] * size_[0] + z) * size_[1] + y) * size_[2] + left - before_[2]);
    out = std::fill_n(out, (left - begin) * pitch_, 0.0F);
    const int64_t run = pitch_ == channels_ ? right - left : 1;
    for (int64_t x = 0; x < right - left; x += run, out += run * pitch_)
      std::copy_n(images + (first + x) * channels_, run * channels_, out);
    out = std::fill_n(out, (end - right) * pitch_, 0.0F);
  }
}

const float* PatchReader::read(int64_t first, std::span<int64_t> starts) {
  const Patches& patches = patches_;
  patches.starts_.locate(first, starts);
  const bool in_place = patches.padded_ == patches.size_ && patches.pitch_ == patches.channels_;
  if (in_place || patches.offsets_.empty()) return images_;
  const int64_t needed = starts.back() / patches.pitch_ + patches.reach_ + 1;
  if (needed > last_pixel_) {
    // Bands overlap by the reach of a patch, so each is several times as long.
    const int64_t all = patches.starts_.counts[0] * patches.starts_.strides[0] / patches.pitch_;
    first_pixel_ = starts.front() / patches.pitch_;
    last_pixel_ = std::min(all, std::max(needed, first_pixel_ + 4 * patches.reach_));
    band_ = thread_band((last_pixel_ - first_pixel_) * patches.pitch_);
    patches.copy_padded(images_, first_pixel_, last_pixel_, band_);
  }
  const int64_t skipped = first_pixel_ * patches.pitch_;
  for (int64_t& start : starts) start -= skipped;
  return band_;
}

}  // namespace tapdbg
