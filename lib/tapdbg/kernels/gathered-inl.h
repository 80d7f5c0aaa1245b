// The product whose left factor is read through tables of offsets. Like the plain product, each element is one chain
// in order of k, whatever the tiles and blocks.

enum class Accumulation : uint8_t { overwrite, continue_chains, add };

// Part of the depth and part of the columns of a GatheredProduct.
struct GatheredBlock {
  const float* a;
  std::span<const int64_t> offsets;
  Slices b;
  float* out;
  int64_t columns;
  Accumulation accumulation;
};

template <int64_t kRows, int64_t kVectors, bool kDepthwise>
HWY_INLINE void multiply_gathered_tile(const GatheredBlock& block, const int64_t* rows, const int64_t* out_rows,
                                       const float* b, int64_t column) {
  const int64_t columns = block.columns - column;
  float* const out = block.out + column;
  const auto old = [&](int64_t i) HWY_ATTR {
    const int64_t lane = i % kVectors * kLanes;
    const float* from = out + out_rows[i / kVectors] + lane;
    return columns - lane >= kLanes ? load(from) : load_first(from, columns - lane);
  };
  std::array<Vec, kRows * kVectors> sums;
#pragma GCC unroll 12
  for (int64_t i = 0; i < kRows * kVectors; ++i) sums[i] = splat(0);
  if (block.accumulation == Accumulation::continue_chains) {
#pragma GCC unroll 12
    for (int64_t i = 0; i < kRows * kVectors; ++i) sums[i] = old(i);
  }
  std::array<const float*, kRows> a;
#pragma GCC unroll 6
  for (int64_t row = 0; row < kRows; ++row) a[row] = block.a + rows[row] + (kDepthwise ? column : 0);
  const int64_t b_stride = block.b.first.row_stride;
  const int64_t* const end = block.offsets.data() + block.offsets.size();
#pragma GCC unroll 2
  for (const int64_t* next = block.offsets.data(); next != end; ++next, b += b_stride) {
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
  if (block.accumulation == Accumulation::add) {
#pragma GCC unroll 12
    for (int64_t i = 0; i < kRows * kVectors; ++i) sums[i] = old(i) + sums[i];
  }
#pragma GCC unroll 6
  for (int64_t row = 0; row < kRows; ++row) {
    float* const to = out + out_rows[row];
    if constexpr (kVectors == 2) store(sums[row * 2], to);
    constexpr int64_t kLast = (kVectors - 1) * kLanes;
    store_first(sums[row * kVectors + kVectors - 1], to + kLast, columns - kLast);
  }
}

template <int64_t kRows, bool kDepthwise>
HWY_NOINLINE void multiply_gathered_strip(const GatheredBlock& block, const int64_t* rows, const int64_t* out_rows) {
  const float* b = block.b.first.data;
  for (int64_t column = 0; column < block.columns; column += kTileColumns, b += block.b.stride) {
    if (block.columns - column <= kLanes)
      return multiply_gathered_tile<kRows, 1, kDepthwise>(block, rows, out_rows, b, column);
    multiply_gathered_tile<kRows, 2, kDepthwise>(block, rows, out_rows, b, column);
  }
}

template <bool kDepthwise>
void multiply_gathered_block(const GatheredBlock& block, std::span<const int64_t> rows, const int64_t* out_rows) {
  const int64_t count = std::ssize(rows);
  int64_t row = 0;
  for (; row + kTileRows <= count; row += kTileRows)
    multiply_gathered_strip<kTileRows, kDepthwise>(block, &rows[row], out_rows + row);
  for (; row + 3 <= count; row += 3) multiply_gathered_strip<3, kDepthwise>(block, &rows[row], out_rows + row);
  for (; row < count; ++row) multiply_gathered_strip<1, kDepthwise>(block, &rows[row], out_rows + row);
}

// Rows [first, first + depth) of b, run by run.
inline Slices pack_runs(const GatheredProduct& product, int64_t first, int64_t depth, int64_t column, int64_t columns) {
  float* const packed = thread_scratch();
  const int64_t stride = packed_depth(depth);
  for (int64_t done = 0, rows = 0; done < depth; done += rows) {
    const int64_t run = std::ssize(product.offsets) / std::ssize(product.b_runs);
    const int64_t within = (first + done) % run;
    rows = std::min(run - within, depth - done);
    Matrix b = product.b.from(within, column);
    b.data += product.b_runs[(first + done) / run];
    pack_rows_of_b(b, rows, columns, stride, packed + done * kTileColumns);
  }
  return {{packed, kTileColumns, 1}, kTileColumns * stride};
}

inline void multiply_gathered(const GatheredProduct& product) {
  constexpr int64_t kRowsWorthPacking = 8 * kTileRows;
  static_assert(kWindowsPerChain <= kBlockDepth);
  const int64_t total_depth = std::ssize(product.offsets);
  const bool packs = product.b_runs.size() != 1 || product.b.column_stride != 1 ||
                     (std::ssize(product.rows) >= kRowsWorthPacking && product.b.row_stride > kTileColumns);
  const int64_t block_depth = block_size(total_depth, kBlockDepth, 4);
  const int64_t block_columns = block_size(product.columns, kPackedBFloats / packed_depth(block_depth), kTileColumns);
  for (int64_t column = 0; column < product.columns; column += block_columns) {
    GatheredBlock block{.a = product.a + (product.depthwise ? column : 0),
                        .out = product.out + column,
                        .columns = std::min(block_columns, product.columns - column),
                        .accumulation = product.adds ? Accumulation::add : Accumulation::overwrite};
    int64_t first = 0;
    do {  // Even a product of no depth writes its zeros.
      const int64_t depth = std::min(block_depth, total_depth - first);
      block.offsets = product.offsets.subspan(first, depth);
      block.b =
          packs ? pack_runs(product, first, depth, column, block.columns) : slices_of_b(product.b.from(first, column));
      if (!packs) block.b.first.data += product.b_runs[0];
      (product.depthwise ? multiply_gathered_block<true> : multiply_gathered_block<false>)(block, product.rows,
                                                                                           product.out_rows);
      block.accumulation = Accumulation::continue_chains;
      first += block_depth;
    } while (first < total_depth);
  }
}
