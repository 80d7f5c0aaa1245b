#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tapdbg/kernels/kernels.h"
#include "tapdbg/kernels/patches.h"
#include "tapdbg/kernels/windows.h"

// The three forms of a convolution, as products of patches. docs/numerics.md has the order of their sums.
namespace tapdbg {

// out[out_rows[i] + j] = the sum over k of a[rows[i] + offsets[k]] * b[k, j], as one chain of fused multiply-adds.
struct GatheredProduct {
  const float* a = nullptr;
  std::span<const int64_t> rows;
  std::span<const int64_t> offsets;
  Matrix b;
  std::span<const int64_t> b_runs;  // b's rows come in runs of equal length, which start at these offsets.
  float* out = nullptr;
  const int64_t* out_rows = nullptr;
  int64_t columns = 0;
  bool depthwise = false;  // Column j reads a[... + j].
  bool adds = false;       // The finished chain is added to `out`. Only for a depth of at most kWindowsPerChain.
};

// The kernel's gradient sums this many windows in one chain.
inline constexpr int64_t kWindowsPerChain = 256;

// The forms that give images: the convolution itself, and the gradient of its input.
class ImageProduct {
 public:
  static ImageProduct forward(const Convolution& convolution);
  static ImageProduct input_gradient(const Convolution& convolution);

  int64_t pieces() const { return by_columns_ ? columns_ : rows_; }
  int64_t grain() const { return by_columns_ ? 2 * kWidestVector : 2; }
  void run(const Kernels& kernels, const float* images, const float* kernel, float* out, int64_t first,
           int64_t last) const;

 private:
  // Pixels of the result that the same taps reach. A convolution has one phase. Its input's gradient has one for each
  // remainder of a pixel's place by the strides, so that it multiplies no zeros between the windows.
  struct Phase {
    Patches patches;
    std::vector<int64_t> kernel_runs;  // Where each tap's weights start.
    Lattice results;
  };

  ImageProduct(const Convolution& convolution, bool transposed, std::vector<Phase> phases);

  std::vector<Phase> phases_;
  bool depthwise_;
  int64_t groups_;
  int64_t depth_;    // For each tap and group.
  int64_t columns_;  // For each group.
  Matrix kernel_layout_;
  int64_t group_stride_;  // In the kernel.
  int64_t rows_ = 0;      // Of the largest phase.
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
  void run(const Kernels& kernels, const float* images, const float* upstream, float* out, int64_t first,
           int64_t last) const;

 private:
  void run_part(const Kernels& kernels, const float* images, const float* upstream, int64_t part,
                GatheredProduct product) const;

  Convolution convolution_;
  Patches patches_;
  std::vector<int64_t> kernel_rows_;  // Their offsets.
  int64_t chains_;
  int64_t parts_ = 1;
};

}  // namespace tapdbg
