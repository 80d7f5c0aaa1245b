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

void Lattice::locate(int64_t first, std::span<int64_t> offsets) const {
  const int64_t step = strides[3];
  for (int64_t line = first / counts[3], column = first % counts[3]; !offsets.empty(); ++line, column = 0) {
    const int64_t plane = line / counts[2];
    int64_t offset = origin + plane / counts[1] * strides[0] + plane % counts[1] * strides[1] +
                     line % counts[2] * strides[2] + column * step;
    const int64_t run = std::min(counts[3] - column, std::ssize(offsets));
    for (int64_t i = 0; i < run; ++i, offset += step) offsets[i] = offset;
    offsets = offsets.subspan(run);
  }
}

Patches::Patches(int64_t samples, const std::array<PatchAxis, 3>& axes, int64_t channels, int64_t patch_channels,
                 int64_t pitch)
    : channels_(channels), pitch_(pitch) {
  std::vector<int64_t> taps{0};
  for (size_t i = 0; i < axes.size(); ++i) {
    const PatchAxis& axis = axes[i];
    int64_t end = size_[i] = axis.pixels;
    for (const int64_t shift : axis.shifts) {
      before_[i] = std::max(before_[i], -shift);
      end = std::max(end, (axis.patches - 1) * axis.step + shift + 1);
    }
    padded_[i] = before_[i] + end;
    element_count(std::span(padded_).first(i + 1));  // Refuses what could overflow below.
    std::vector<int64_t> finer;
    for (const int64_t tap : taps)
      for (const int64_t shift : axis.shifts) finer.push_back(tap * padded_[i] + before_[i] + shift);
    taps = std::move(finer);
    starts_.counts[i + 1] = axis.patches;
  }
  int64_t stride = pitch;
  for (size_t i = axes.size(); i-- > 0; stride *= padded_[i]) starts_.strides[i + 1] = stride * axes[i].step;
  starts_.counts[0] = samples;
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
