#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tapdbg/kernels/kernels.h"
#include "tapdbg/kernels/packed_factor.h"
#include "tapdbg/kernels/patches.h"
#include "tapdbg/kernels/windows.h"

// The three forms of a convolution, as products of patches. docs/numerics.md has the order of their sums.
namespace tapdbg {

// The numbers [first, last).
struct Interval {
  int64_t first;
  int64_t last;
};

// out[out_rows[i] + j] = the sum over k of a[rows[i] + offsets[k]] * b[k, j], as one chain of fused multiply-adds.
struct GatheredProduct {
  // Rows that follow each other in the tables, and sum over the same values of k.
  struct RowSet {
    int64_t rows;
    std::span<const Interval> depths;
  };

  const float* a = nullptr;
  const int64_t* rows = nullptr;
  std::span<const RowSet> sets;
  std::span<const int64_t> offsets;
  Matrix b;
  int64_t packed_stride = 0;  // As in a Product.
  float* out = nullptr;
  const int64_t* out_rows = nullptr;
  int64_t columns = 0;
  bool depthwise = false;  // Column j reads a[... + j].
  bool adds = false;       // The finished chain is added to `out`.
  Prefetcher* prefetcher = nullptr;
};

// The kernel's gradient sums this many windows in one chain.
inline constexpr int64_t kWindowsPerChain = 128;

// The forms that give images: the convolution itself, and the gradient of its input. They multiply no padding.
class ImageProduct {
 public:
  static ImageProduct forward(const Convolution& convolution) { return {convolution, false}; }
  static ImageProduct input_gradient(const Convolution& convolution) { return {convolution, true}; }

  const PackedFactor& kernel() const { return kernel_; }
  // Whether the pieces are the result's columns, rather than its pixels.
  bool by_columns() const { return by_columns_; }
  int64_t pieces() const { return by_columns_ ? kernel_.columns : pixels_; }
  int64_t grain() const { return by_columns_ ? PackedFactor::kColumnsAtOnce : 2; }
  void run(const Kernels& kernels, const float* images, const float* packed_kernel, float* out, int64_t first,
           int64_t last, Prefetcher* prefetcher = nullptr) const;

 private:
  // Pixels of the result that the same taps reach: the inside, each edge and each corner, and for an input's gradient
  // each remainder of a pixel's place by the strides.
  struct Phase {
    Lattice starts;
    Lattice results;
    std::vector<Interval> depths;
  };

  ImageProduct(const Convolution& convolution, bool transposed);

  std::vector<Phase> phases_;
  std::vector<int64_t> offsets_;  // From a start, by tap and then by channel.
  PackedFactor kernel_;
  bool depthwise_;
  int64_t pixels_;
  int64_t channels_;  // Of the result.
  int64_t depth_;     // For each tap and group.
  bool by_columns_ = false;
};

// The gradient of the kernel. Its sum over all windows is taken in parts, which the shapes alone decide. The result has
// one kernel for each part.
class KernelProduct {
 public:
  explicit KernelProduct(const Convolution& convolution);

  int64_t parts() const { return parts_; }
  int64_t pieces() const { return parts_ * convolution_.kernel_rows(); }
  static int64_t grain() { return 3; }
  void run(const Kernels& kernels, const float* images, const float* upstream, float* out, int64_t first, int64_t last,
           Prefetcher* prefetcher = nullptr) const;

 private:
  void run_part(const Kernels& kernels, const float* images, const float* upstream, int64_t part, Interval rows,
                float* out, Prefetcher* prefetcher) const;

  Convolution convolution_;
  Patches patches_;
  std::vector<int64_t> kernel_rows_;  // Their offsets.
  int64_t windows_;
  int64_t parts_ = 1;
};

}  // namespace tapdbg
