#pragma once

#include <cstdint>

#include "tapdbg/kernels/kernels.h"

namespace tapdbg {

// The right factor of a product, copied into the order in which the tiles read it: once, for all threads and all uses.
// A convolution's kernel is one such matrix for each group, and its rows come in one run for each tap.
struct PackedFactor {
  static constexpr int64_t kColumnsAtOnce = 2 * kWidestVector;

  Matrix run;  // Where the first run lies. It has no data.
  int64_t run_rows = 0;
  int64_t columns = 0;
  int64_t runs = 1;
  int64_t run_stride = 0;
  int64_t groups = 1;
  int64_t group_stride = 0;

  // Floats for each column. Packing may write three rows too many.
  int64_t stride() const { return runs * run_rows + 4; }
  int64_t pieces() const { return groups * pieces_of_group(); }
  int64_t size() const { return pieces() * kColumnsAtOnce * stride(); }
  // Where the columns start, from a multiple of kColumnsAtOnce on.
  int64_t offset(int64_t group, int64_t column) const {
    return (group * pieces_of_group() * kColumnsAtOnce + column) * stride();
  }

  void pack(const Kernels& kernels, const float* factor, float* packed, int64_t first, int64_t last) const;

 private:
  int64_t pieces_of_group() const { return (columns + kColumnsAtOnce - 1) / kColumnsAtOnce; }
};

}  // namespace tapdbg
