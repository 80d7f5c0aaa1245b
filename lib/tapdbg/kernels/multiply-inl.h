// The matrix product. Each element is one chain of fused multiply-adds in order of k, starting from 0, so tiles, blocks
// and packing can all be tuned without moving a bit.

inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kTileColumns = 2 * kLanes;
inline constexpr int64_t kBlockDepth = 256;  // A panel of b, this deep, stays in the first cache.
inline constexpr int64_t kBlockRows = 264;   // A block of a stays in the second.
inline constexpr int64_t kPanelFloats = (kBlockDepth + 4) * kTileColumns;
inline constexpr int64_t kPackedRow =
    kBlockDepth + kWidestVector;  // Not a power of two, or rows would evict each other.
static_assert(kPanelFloats + kBlockRows * kPackedRow <= kScratchFloats);

// Rows of a, times one panel of b's columns.
struct Panel {
  Matrix a;
  int64_t tile_stride;  // From one tile of a's rows to the next.
  const float* b;
  int64_t b_stride;
  float* out;
  int64_t out_stride;
  int64_t columns;
  int64_t depth;
  bool carry_on;  // The chains began in an earlier block.
};

template <int64_t kRows, int64_t kVectors>
HWY_INLINE void multiply_tile(const Panel& panel, const float* a, float* out) {
  const int64_t row_stride = panel.a.row_stride;
  const int64_t out_stride = panel.out_stride;
  const int64_t columns = panel.columns;
  std::array<Vec, kRows * kVectors> sums;
#pragma GCC unroll 12
  for (int64_t i = 0; i < kRows * kVectors; ++i) sums[i] = splat(0);
  if (panel.carry_on) {
#pragma GCC unroll 12
    for (int64_t i = 0; i < kRows * kVectors; ++i) {
      // Lanes past the last column may be another thread's.
      const int64_t column = i % kVectors * kLanes;
      sums[i] = hn::MaskedLoad(hn::FirstN(Floats(), std::min(kLanes, columns - column)), Floats(),
                               out + i / kVectors * out_stride + column);
    }
  }
  const float* b = panel.b;
#pragma GCC unroll 2
  for (int64_t k = panel.depth; k > 0; --k, a += panel.a.column_stride, b += panel.b_stride) {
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

// Memory that will be wanted for the next panel, fetched a little with each tile.
struct Lookahead {
  const float* next = nullptr;
  int64_t stride = 0;
  int64_t lines = 0;
  int64_t lines_per_tile = 0;
};

template <int kLocality>
HWY_INLINE void prefetch_tile_row(const float* row) {
  constexpr int64_t kLine = 16;
  for (int64_t i = 0; i < kTileColumns; i += kLine) __builtin_prefetch(row + i, 0, kLocality);
}

template <int64_t kVectors>
HWY_NOINLINE void multiply_panel(const Panel& panel, int64_t rows, Lookahead ahead) {
  const float* a = panel.a.data;
  float* out = panel.out;
  for (; rows >= kTileRows; rows -= kTileRows, a += panel.tile_stride, out += kTileRows * panel.out_stride) {
    if (ahead.stride != 0) {
      for (int64_t row = kTileRows; row < std::min(rows, 2 * kTileRows); ++row)
        prefetch_tile_row<3>(out + row * panel.out_stride);
      for (int64_t i = 0; i < ahead.lines_per_tile && ahead.lines > 0; ++i, --ahead.lines, ahead.next += ahead.stride)
        prefetch_tile_row<2>(ahead.next);
    }
    multiply_tile<kTileRows, kVectors>(panel, a, out);
  }
  if (rows & 4) multiply_tile<4, kVectors>(panel, a, out);
  if (rows & 2)
    multiply_tile<2, kVectors>(panel, a + (rows & 4) * panel.a.row_stride, out + (rows & 4) * panel.out_stride);
  if (rows & 1)
    multiply_tile<1, kVectors>(panel, a + (rows & 6) * panel.a.row_stride, out + (rows & 6) * panel.out_stride);
}

// Copies a block of a so that each tile reads neighbouring memory.
inline void pack_block(Panel& panel, int64_t rows, float* packed) {
  const Matrix a = panel.a;
  if (a.column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row)
      copy_runs(a.data + row * a.row_stride, 1, 0, panel.depth, 1, packed + row * kPackedRow);
    panel.a = {packed, kPackedRow, 1};
  } else {
    for (int64_t k = 0; k < panel.depth; ++k)
      for (int64_t row = 0; row < rows; row += kTileRows)
        std::memcpy(packed + row * kPackedRow + k * kTileRows, a.data + k * a.column_stride + row,
                    kTileRows * sizeof(float));
    panel.a = {packed, 1, kTileRows};
  }
  panel.tile_stride = kTileRows * kPackedRow;
}

// Turns four rows of four floats into four columns. It only moves data, so the compiler's own vectors serve.
HWY_INLINE void transpose_square(const float* in, int64_t in_stride, float* out) {
  using Four = float __attribute__((vector_size(16)));
  const auto row = [&](int64_t i) {
    Four four;
    std::memcpy(&four, in + i * in_stride, sizeof four);
    return four;
  };
  const auto set_column = [&](int64_t i, Four four) { std::memcpy(out + i * kTileColumns, &four, sizeof four); };
  const Four low01 = __builtin_shufflevector(row(0), row(1), 0, 4, 1, 5);
  const Four high01 = __builtin_shufflevector(row(0), row(1), 2, 6, 3, 7);
  const Four low23 = __builtin_shufflevector(row(2), row(3), 0, 4, 1, 5);
  const Four high23 = __builtin_shufflevector(row(2), row(3), 2, 6, 3, 7);
  set_column(0, __builtin_shufflevector(low01, low23, 0, 1, 4, 5));
  set_column(1, __builtin_shufflevector(low01, low23, 2, 3, 6, 7));
  set_column(2, __builtin_shufflevector(high01, high23, 0, 1, 4, 5));
  set_column(3, __builtin_shufflevector(high01, high23, 2, 3, 6, 7));
}

// Copies a panel of b into rows of kTileColumns. The lanes past `columns` keep whatever they held.
inline void pack_panel(Matrix b, int64_t depth, int64_t columns, float* packed) {
  if (b.column_stride == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      store(load(b.data + k * b.row_stride), packed + k * kTileColumns);
      if (columns > kLanes) store(load(b.data + k * b.row_stride + kLanes), packed + k * kTileColumns + kLanes);
    }
    return;
  }
  int64_t column = 0;
  for (; column + 4 <= columns; column += 4)
    for (int64_t k = 0; k < depth; k += 4)
      transpose_square(b.data + column * b.column_stride + k, b.column_stride, packed + k * kTileColumns + column);
  for (; column < columns; ++column)
    for (int64_t k = 0; k < depth; ++k) packed[k * kTileColumns + column] = b.data[column * b.column_stride + k];
}

// One block of a, times all of b's columns. `b` starts at the block's depth.
inline void multiply_block(Panel panel, int64_t rows, Matrix b, int64_t n, float* scratch) {
  constexpr int64_t kFitsFirstCache = 4096;
  const bool large = panel.depth * std::max(b.row_stride, n) > kFitsFirstCache;
  const bool packs = b.column_stride != 1 || (large && rows > kTileRows);
  for (int64_t column = 0; column < n; column += kTileColumns) {
    panel.columns = std::min(kTileColumns, n - column);
    panel.b = packs ? scratch : b.data;
    panel.b_stride = packs ? kTileColumns : b.row_stride;
    if (packs) pack_panel(b, panel.depth, panel.columns, scratch);
    const bool more = column + kTileColumns < n;
    if (more) b.data += kTileColumns * b.column_stride;
    Lookahead ahead;
    if (large)
      ahead = {b.data, b.row_stride, more && b.column_stride == 1 ? panel.depth : 0,
               panel.depth * kTileRows / rows + 1};
    (panel.columns > kLanes ? multiply_panel<2> : multiply_panel<1>)(panel, rows, ahead);
    panel.out += panel.columns;
  }
}

// Cuts `total` into the fewest blocks of at most `most`, about equal and each a multiple of `multiple`.
inline int64_t block_size(int64_t total, int64_t most, int64_t multiple) {
  return total <= most ? total : hwy::RoundUpTo(hwy::DivCeil(total, hwy::DivCeil(total, most)), multiple);
}

inline void multiply(const Product& product) {
  constexpr int64_t kFarApart = 256;
  const auto& [a, b, out, out_stride, m, n, k] = product;
  float* scratch = thread_scratch();
  const int64_t block_rows = block_size(m, kBlockRows, kTileRows);
  const int64_t block_depth = block_size(k, kBlockDepth, 4);
  const bool packs = n > 2 * kTileColumns && (a.row_stride > kFarApart || a.column_stride > kFarApart / 4);
  for (int64_t row = 0; row < m; row += block_rows) {
    const int64_t rows = std::min(block_rows, m - row);
    int64_t depth = 0;
    do {
      Panel panel{.a = {a.data + row * a.row_stride + depth * a.column_stride, a.row_stride, a.column_stride},
                  .tile_stride = kTileRows * a.row_stride,
                  .out = out + row * out_stride,
                  .out_stride = out_stride,
                  .depth = std::min(block_depth, k - depth),
                  .carry_on = depth > 0};
      if (packs) pack_block(panel, rows, scratch + kPanelFloats);
      multiply_block(panel, rows, {b.data + depth * b.row_stride, b.row_stride, b.column_stride}, n, scratch);
      depth += block_depth;
    } while (depth < k);
  }
}
