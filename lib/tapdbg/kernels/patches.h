#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "tapdbg/kernels/windows.h"

// A convolution is a matrix product whose left factor has one row for each patch of an image. That matrix is never
// stored: its element [i, k] is at the start of patch i plus an offset that depends on k alone.
namespace tapdbg {

// Places in memory, evenly spaced along each of [samples, depth, height, width], and numbered in row-major order.
struct Lattice {
  std::array<int64_t, 4> counts{};
  std::array<int64_t, 4> strides{};
  int64_t origin = 0;

  int64_t size() const { return counts[0] * counts[1] * counts[2] * counts[3]; }
  void set_axis(size_t axis, int64_t count, int64_t first, int64_t stride);
  // How many places lie below an offset. Each must lie beyond the one before it.
  int64_t count_below(int64_t offset) const;
  // The offsets of the places from `first` on.
  void locate(int64_t first, std::span<int64_t> offsets) const;
};

// Where patches lie in padded images.
class Patches {
 public:
  // A patch has the first `patch_channels` of each of its pixels. Padded pixels lie `pitch` floats apart.
  Patches(const Windows& windows, int64_t patch_channels, int64_t pitch);

  int64_t count() const { return starts_.size(); }
  // Of a patch's elements from its start, by tap and then by channel.
  std::span<const int64_t> offsets() const { return offsets_; }

 private:
  friend class PatchReader;

  void copy_padded(const float* images, int64_t first_pixel, int64_t last_pixel, float* out) const;

  int64_t channels_;
  int64_t pitch_;
  std::array<int64_t, 3> size_{};
  std::array<int64_t, 3> before_{};
  std::array<int64_t, 3> padded_{};
  int64_t reach_ = 0;  // Pixels from the start of a patch to its last.
  Lattice starts_;
  std::vector<int64_t> offsets_;
};

// Pads images a band at a time, in the thread's own memory, so that the copy is still in cache when it is multiplied.
// Images that need no padding are read where they are.
class PatchReader {
 public:
  PatchReader(const Patches& patches, const float* images) : patches_(patches), images_(images) {}

  // Gives the starts of the patches from `first` on, as offsets from the pointer that it returns. `first` may not
  // decrease from call to call.
  const float* read(int64_t first, std::span<int64_t> starts);

 private:
  const Patches& patches_;
  const float* images_;
  float* band_ = nullptr;
  int64_t first_pixel_ = 0;  // Of the padded images, those that the band holds.
  int64_t last_pixel_ = 0;
};

}  // namespace tapdbg
