// The product whose left factor is read through tables of offsets. Like the plain product, each element is one chain
// in order of k, whatever the tiles and blocks.

// Some columns of a GatheredProduct, for one of its sets of rows.
struct GatheredBlock {
  const float* a;
  const int64_t* offsets;
  std::span<const Interval> depths;
  Slices b;
  float* out;
  int64_t columns;
  bool adds;
  Prefetcher* prefetcher;
  int64_t depth;  // Of all of `depths`.
};

template <int64_t kRows, int64_t kVectors>
HWY_INLINE void store_gathered_tile(std::array<Vec, kRows * kVectors>& sums, bool adds, float* out,
                                    const int64_t* out_rows, int64_t columns) {
  const auto place = [&](int64_t i) { return out + out_rows[i / kVectors] + i % kVectors * kLanes; };
  const auto lanes = [&](int64_t i) { return i % kVectors == kVectors - 1 ? columns - i % kVectors * kLanes : kLanes; };
  if (adds) {
#pragma GCC unroll 12
    for (int64_t i = 0; i < kRows * kVectors; ++i) sums[i] = load_first(place(i), lanes(i)) + sums[i];
  }
#pragma GCC unroll 12
  for (int64_t i = 0; i < kRows * kVectors; ++i) store_first(sums[i], place(i), lanes(i));
}

template <int64_t kRows, int64_t kVectors, bool kDepthwise>
HWY_INLINE void multiply_gathered_tile(const GatheredBlock& block, const int64_t* rows, const int64_t* out_rows,
                                       const float* slice, int64_t column) {
  const int64_t columns = block.columns - column;
  float* const out = block.out + column;
  std::array<Vec, kRows * kVectors> sums;
#pragma GCC unroll 12
  for (int64_t i = 0; i < kRows * kVectors; ++i) sums[i] = splat(0);
  std::array<const float*, kRows> a;
#pragma GCC unroll 6
  for (int64_t row = 0; row < kRows; ++row) {
    a[row] = block.a + rows[row] + (kDepthwise ? column : 0);
    prefetch(out + out_rows[row], kVectors * kLanes);
  }
  const int64_t b_stride = block.b.first.row_stride;
  for (const Interval& depth : block.depths) {
    const float* b = slice + depth.first * b_stride;
    const int64_t* const end = block.offsets + depth.last;
#pragma GCC unroll 2
    for (const int64_t* next = block.offsets + depth.first; next != end; ++next, b += b_stride) {
      const int64_t offset = *next;
      const Vec left = load(b);
      const Vec right = kVectors == 2 ? load(b + kLanes) : left;
#pragma GCC unroll 6
      for (int64_t row = 0; row < kRows; ++row) {
        const Vec factor = kDepthwise ? load(a[row] + offset) : splat(a[row][offset]);
        sums[row * kVectors] = fused(factor, left, sums[row * kVectors]);
        if constexpr (kVectors == 2)
          sums[row * 2 + 1] = fused(kDepthwise ? load(a[row] + offset + kLanes) : factor, right, sums[row * 2 + 1]);
      }
    }
  }
  store_gathered_tile<kRows, kVectors>(sums, block.adds, out, out_rows, columns);
}

template <int64_t kRows, bool kDepthwise>
HWY_NOINLINE void multiply_gathered_strips(const GatheredBlock& shared, const int64_t* rows, const int64_t* out_rows,
                                           int64_t strips) {
  const GatheredBlock block = shared;  // No store can change a copy, so its fields need not be read again.
  for (; strips > 0; --strips, rows += kRows, out_rows += kRows) {
    if (block.prefetcher != nullptr) block.prefetcher->advance(kRows * block.columns * block.depth);
    const float* b = block.b.first.data;
    int64_t column = 0;
    for (; column + kLanes < block.columns; column += kTileColumns, b += block.b.stride)
      multiply_gathered_tile<kRows, 2, kDepthwise>(block, rows, out_rows, b, column);
    if (column < block.columns) multiply_gathered_tile<kRows, 1, kDepthwise>(block, rows, out_rows, b, column);
  }
}

template <bool kDepthwise>
void multiply_gathered_block(const GatheredBlock& block, const int64_t* rows, const int64_t* out_rows, int64_t count) {
  const auto run = [&](const auto& multiply_strips, int64_t height, int64_t strips) {
    if (strips > 0) multiply_strips(block, rows, out_rows, strips);
    rows += strips * height;
    out_rows += strips * height;
    count -= strips * height;
  };
  run(multiply_gathered_strips<kTileRows, kDepthwise>, kTileRows, full_strips(count));
  run(multiply_gathered_strips<4, kDepthwise>, 4, count / 4);
  run(multiply_gathered_strips<3, kDepthwise>, 3, count / 3);
  run(multiply_gathered_strips<2, kDepthwise>, 2, count / 2);
  run(multiply_gathered_strips<1, kDepthwise>, 1, count);
}

inline void multiply_gathered(const GatheredProduct& product) {
  constexpr int64_t kRowsWorthPacking = 8 * kTileRows;
  const int64_t depth = std::ssize(product.offsets);
  const bool is_packed = product.packed_stride != 0;
  const bool packs = !is_packed && product.sets[0].rows >= kRowsWorthPacking && product.b.row_stride > kTileColumns;
  // A packed factor stays in the second cache while the rows pass it, and a few columns of any other in the first.
  const int64_t most = is_packed ? std::max(kTileColumns, kPackedBFloats / product.packed_stride) : 2 * kWidestVector;
  const int64_t block_columns = block_size(product.columns, most, kTileColumns);
  for (int64_t column = 0; column < product.columns; column += block_columns) {
    GatheredBlock block{.a = product.a + (product.depthwise ? column : 0),
                        .offsets = product.offsets.data(),
                        .out = product.out + column,
                        .columns = std::min(block_columns, product.columns - column),
                        .adds = product.adds,
                        .prefetcher = product.prefetcher};
    if (is_packed) {
      block.b = packed_slices(product.b.data + column * product.packed_stride, product.packed_stride);
    } else {
      const Matrix b = product.b.from(0, column);
      block.b = packs ? pack_b(b, depth, block.columns, thread_scratch()) : slices_of_b(b);
    }
    int64_t row = 0;
    for (const auto& [rows, depths] : product.sets) {
      block.depths = depths;
      block.depth = 0;
      for (const Interval& each : depths) block.depth += each.last - each.first;
      (product.depthwise ? multiply_gathered_block<true>
                         : multiply_gathered_block<false>)(block, product.rows + row, product.out_rows + row, rows);
      row += rows;
    }
  }
}
