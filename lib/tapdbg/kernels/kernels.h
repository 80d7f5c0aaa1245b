#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "tapdbg/base/random.h"
#include "tapdbg/base/shape.h"
#include "tapdbg/kernels/map.h"

namespace tapdbg {

class Prefetcher;
struct GatheredProduct;
struct Windows;

// Every kernel gives the same bits on every instruction set: docs/numerics.md fixes the order of their arithmetic.
// They may read a Buffer's padding, and those marked so may write to it.

// Computes `count` elements, and may fill `out` up to the next multiple of kWidestVector. `out` may be an operand.
using MapKernel = void (*)(const float* a, const float* b, const float* c, float* out, int64_t count);
inline constexpr int64_t kWidestVector = 16;
inline constexpr int64_t kLineFloats = 16;  // In a line of the cache.

enum class Cache : uint8_t { second = 2, first = 3 };  // As __builtin_prefetch numbers them.

template <Cache kInto = Cache::first>
[[gnu::always_inline]] inline void prefetch(const float* first, int64_t count = 1) {
  for (int64_t i = 0; i < count; i += kLineFloats) {
    __builtin_prefetch(first + i, 0, static_cast<int>(kInto));
    asm volatile("");  // GCC deletes a loop, or a function, that does nothing but prefetch.
  }
}

// m = lerp(old_m, gradient, m_share), v = lerp(old_v, square(gradient), v_share), and then
// update = m * rate / (sqrt(v) + epsilon) and weights = old_weights + update. The shares, `epsilon` and `rate` are
// scalars.
struct AdamOperands {
  const float* old_m;
  const float* old_v;
  float* m;
  float* v;
  const float* m_share;
  const float* v_share;
  const float* epsilon;
  const float* rate;
  const float* old_weights;
  float* weights = nullptr;  // If null, the weights are not updated, and `old_weights` is only prefetched.
};

// A row that is added to each of a tensor's rows.
struct Bias {
  const float* row;
  int64_t width;
  bool rectified;  // The sums go through relu.
};

enum class Reduction : uint8_t { sum, max, min };

// A tensor seen as [outer, length, inner], to work along its middle axis.
struct AxisView {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

struct Matrix {
  const float* data = nullptr;
  int64_t row_stride = 0;  // One of the two strides is 1.
  int64_t column_stride = 0;

  Matrix from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

// out[m, n] = a[m, k] @ b[k, n]
struct Product {
  Matrix a;
  Matrix b;
  float* out = nullptr;
  int64_t out_stride = 0;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t packed_stride = 0;  // If not 0, `b.data` points at the columns of a PackedFactor with this stride.
};

// A transpose, a slice or, with a stride of 0, a broadcast. The kernel needs two axes or more.
struct StridedLayout {
  Shape shape;
  std::vector<int64_t> strides;
};

// Row r and column c of `in` goes to row c and column r of `out`. The strides are those of their rows.
struct Transposition {
  const float* in;
  int64_t in_stride;
  float* out;
  int64_t out_stride;
  int64_t rows = 0;
  int64_t columns = 0;
};

// One term of a sum of rows.
struct WeightedRow {
  int64_t row;
  float weight;
};

// If any value is not finite, neither is `squares`, and the other fields mean nothing.
struct Moments {
  double sum = 0;
  double squares = 0;
  float min = 0;
  float max = 0;
  int64_t zeros = 0;
};

// The kernels of one instruction set.
struct Kernels {
  std::string_view name;
  // Bit i of `scalars` says that operand i is one value for all elements.
  MapKernel (*map)(Map map, unsigned scalars);
  // Updates elements [first, first + count). `gradient` and `update` point at element `first`, the other operands at
  // element 0. It may write padding, and may work in place.
  void (*adam)(const AdamOperands& operands, const float* gradient, float* update, int64_t first, int64_t count);
  // `in` and `out` point at element `first`. It touches nothing past the range.
  void (*add_bias)(const Bias& bias, const float* in, float* out, int64_t first, int64_t count);
  // Elements [first, first + count) of the layout, in row-major order. May write a vector's worth past them.
  void (*copy_strided)(const float* in, const StridedLayout& layout, int64_t first, int64_t count, float* out);
  void (*transpose)(const Transposition& matrix);  // It touches no other element.
  // Reduces columns [first, last) of the `inner` ones.
  void (*reduce)(Reduction reduction, const float* in, AxisView view, int64_t first, int64_t last, float* out);
  // If there is a prefetcher, it is advanced between tiles.
  void (*multiply)(const Product& product, Prefetcher* prefetcher);
  // Copies `b` to the rows from `first_row` on of a PackedFactor's columns.
  void (*pack)(Matrix b, int64_t first_row, int64_t rows, int64_t columns, int64_t stride, float* packed);
  void (*multiply_gathered)(const GatheredProduct& product);
  // For samples [first, last), each window and each channel, finds the pixel where `keys` is largest. One gives the
  // element of `values` at that pixel; the other starts from zeros and adds the window's value to it.
  void (*pick_at_maxima)(const Windows& windows, const float* keys, const float* values, float* out, int64_t first,
                         int64_t last);
  void (*add_at_maxima)(const Windows& windows, const float* keys, const float* values, float* out, int64_t first,
                        int64_t last);
  // Of rows of `width` elements, in one chain of fused multiply-adds.
  void (*weighted_sum)(const float* in, int64_t width, std::span<const WeightedRow> terms, float* out);
  // Draws [first, first + count) of a step, from [0, 1). `first` is a multiple of kDrawsPerBlock. May write padding.
  void (*uniform)(const RandomStream& stream, uint64_t step, int64_t first, int64_t count, float* out);
  bool (*all_finite)(const float* in, int64_t count);
  Moments (*moments)(const float* in, int64_t count);  // Reads no padding.
};
inline constexpr int64_t kDrawsPerBlock = 64;

// Those that this machine can run, fastest first; the last is "portable".
std::span<const Kernels> available_kernels();

// The fastest, or the one that $TAPDBG_ISA names.
const Kernels& active_kernels();

}  // namespace tapdbg
