// The matrix product. Each element is one chain of fused multiply-adds in order of k, starting from 0, so tiles, blocks
// and packing can all be tuned without moving a bit.

// A block of b stays in the second cache while all of a's rows pass it. It is deep rather than wide, so that the result
// is mostly written once: where threads split its columns, each pass would take lines from the neighbour.
inline constexpr int64_t kBlockDepth = 1024;
inline constexpr int64_t kPackedBFloats = 70 * 1024;  // Floats.
inline constexpr int64_t kPackedAFloats = 280 * 1024;
static_assert(kPackedAFloats + kPackedBFloats <= kScratchFloats);

// out[rows, columns] = a[rows, depth] @ b[depth, columns]
struct Block {
  Slices a;
  Slices b;
  float* out;
  int64_t out_stride;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool accumulates;     // The chains began in an earlier block.
  bool prefetches_out;  // The result is large, or a chunk of a large one, and so not in cache.
  Prefetcher* prefetcher;
};

template <int64_t kRows, int64_t kVectors>
HWY_INLINE void multiply_tile(const Block& block, const float* a, const float* b, float* out, int64_t columns) {
  const int64_t row_stride = block.a.first.row_stride;
  const int64_t out_stride = block.out_stride;
  std::array<Vec, kRows * kVectors> sums;
#pragma GCC unroll 12
  for (int64_t i = 0; i < kRows * kVectors; ++i) sums[i] = splat(0);
  if (block.accumulates) {
#pragma GCC unroll 12
    for (int64_t i = 0; i < kRows * kVectors; ++i) {
      const int64_t column = i % kVectors * kLanes;
      sums[i] = load_first(out + i / kVectors * out_stride + column, columns - column);
    }
  }
#pragma GCC unroll 2
  for (int64_t k = block.depth; k > 0; --k, a += block.a.first.column_stride, b += block.b.first.row_stride) {
    const Vec left = load(b);
    const Vec right = kVectors == 2 ? load(b + kLanes) : left;
#pragma GCC unroll 6
    for (int64_t row = 0; row < kRows; ++row) {
      const Vec factor = splat(a[row * row_stride]);
      sums[row * kVectors] = fused(factor, left, sums[row * kVectors]);
      if constexpr (kVectors == 2) sums[row * 2 + 1] = fused(factor, right, sums[row * 2 + 1]);
    }
  }
#pragma GCC unroll 6
  for (int64_t row = 0; row < kRows; ++row) {
    if constexpr (kVectors == 2) store(sums[row * 2], out + row * out_stride);
    constexpr int64_t kLast = (kVectors - 1) * kLanes;
    store_first(sums[row * kVectors + kVectors - 1], out + row * out_stride + kLast, columns - kLast);
  }
}

// Some rows of a, times all of the block's columns.
template <int64_t kRows>
HWY_NOINLINE void multiply_strip(const Block& block, const float* a, float* out) {
  const float* b = block.b.first.data;
  for (int64_t columns = block.columns; columns > 0;
       columns -= kTileColumns, b += block.b.stride, out += kTileColumns) {
    for (int64_t row = 0; block.prefetches_out && row < kRows; ++row)
      prefetch(out + row * block.out_stride, kTileColumns);
    if (block.prefetcher != nullptr) block.prefetcher->advance(kRows * std::min(columns, kTileColumns) * block.depth);
    if (columns <= kLanes) return multiply_tile<kRows, 1>(block, a, b, out, columns);
    multiply_tile<kRows, 2>(block, a, b, out, columns);
  }
}

inline void multiply_block(const Block& block) {
  const float* a = block.a.first.data;
  float* out = block.out;
  // The rows of a packed transposed factor can be reached only slice by slice.
  const bool is_sliced = block.a.stride != kTileRows * block.a.first.row_stride;
  constexpr int64_t kShallow = 32;  // Such a strip costs more to start than it waits.
  const int64_t strips = is_sliced || block.depth <= kShallow ? block.rows / kTileRows : full_strips(block.rows);
  for (int64_t i = 0; i < strips; ++i, a += block.a.stride, out += kTileRows * block.out_stride)
    multiply_strip<kTileRows>(block, a, out);
  const auto finish = [&](const auto& multiply_rows, int64_t rows) {
    multiply_rows(block, a, out);
    a += rows * block.a.first.row_stride;
    out += rows * block.out_stride;
  };
  const int64_t left = block.rows - strips * kTileRows;
  for (int64_t i = 0; i < left / 4; ++i) finish(multiply_strip<4>, 4);
  if (left & 2) finish(multiply_strip<2>, 2);
  if (left & 1) finish(multiply_strip<1>, 1);
}

// Cuts `total` into the fewest blocks of at most `most`, about equal and each a multiple of `multiple`.
inline int64_t block_size(int64_t total, int64_t most, int64_t multiple) {
  most -= most % multiple;
  return total <= most ? total : hwy::RoundUpTo(hwy::DivCeil(total, hwy::DivCeil(total, most)), multiple);
}

// Rows that are a multiple of a page apart evict each other, and a transposed tile uses little of each line it reads.
inline bool is_worth_packing_a(const Product& product) {
  constexpr int64_t kPageFloats = 1024;
  constexpr int64_t kFarApart = 64;
  const Matrix a = product.a;
  return product.n > 2 * kTileColumns && (a.row_stride % kPageFloats == 0 || a.column_stride > kFarApart);
}

// A tile needs b's rows. It reads them where they are if they are close together, or will be read only once.
inline bool is_worth_packing_b(const Product& product) {
  constexpr int64_t kFarApart = 128;
  constexpr int64_t kFitsFirstCache = 4096;
  const Matrix b = product.b;
  if (b.column_stride != 1) return true;
  return b.row_stride > kFarApart && product.k * b.row_stride > kFitsFirstCache && product.m > kTileRows;
}

inline void multiply(const Product& product, Prefetcher* prefetcher) {
  constexpr int64_t kFitsSecondCache = 128 * 1024;
  const auto& [a, b, out, out_stride, m, n, k, packed_stride] = product;
  const bool packs_a = is_worth_packing_a(product);
  const bool packs_b = packed_stride == 0 && is_worth_packing_b(product);
  // A small result stays in cache, so blocks can be shallow enough for both packed factors to stay there too.
  const int64_t block_depth =
      block_size(k, packs_a && m * n <= kFitsSecondCache / 4 ? kBlockDepth / 4 : kBlockDepth, 4);
  const int64_t block_rows = packs_a ? block_size(m, kPackedAFloats / packed_depth(block_depth), kTileRows) : m;
  const int64_t block_columns =
      n <= kTileColumns ? n : block_size(n, kPackedBFloats / packed_depth(block_depth), kTileColumns);
  float* const scratch = thread_scratch();
  Block block{.out_stride = out_stride,
              .prefetches_out = packed_stride != 0 || m * out_stride > kFitsSecondCache,
              .prefetcher = prefetcher};
  for (int64_t row = 0; row < m; row += block_rows) {
    block.rows = std::min(block_rows, m - row);
    int64_t depth = 0;
    do {  // Even a product of no depth writes its zeros.
      block.depth = std::min(block_depth, k - depth);
      block.accumulates = depth > 0;
      const Matrix left = a.from(row, depth);
      block.a = packs_a ? pack_a(left, block.rows, block.depth, scratch + kPackedBFloats) : slices_of_a(left);
      for (int64_t column = 0; column < n; column += block_columns) {
        block.columns = std::min(block_columns, n - column);
        block.out = out + row * out_stride + column;
        if (packed_stride != 0) {
          block.b = packed_slices(b.data + column * packed_stride + depth * kTileColumns, packed_stride);
        } else {
          const Matrix right = b.from(depth, column);
          block.b = packs_b ? pack_b(right, block.depth, block.columns, scratch) : slices_of_b(right);
        }
        multiply_block(block);
      }
      depth += block_depth;
    } while (depth < k);
  }
}
