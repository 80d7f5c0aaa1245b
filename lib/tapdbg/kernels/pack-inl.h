// The factors of a matrix product, copied block by block into the order in which its tiles read them.

inline constexpr int64_t kTileRows = 6;
inline constexpr int64_t kTileColumns = 2 * kLanes;

// A factor as a row of slices: of a, kTileRows rows each, and of b, kTileColumns columns.
struct Slices {
  Matrix first;
  int64_t stride;  // From one to the next.
};

inline Slices slices_of_a(Matrix a) { return {a, kTileRows * a.row_stride}; }
inline Slices slices_of_b(Matrix b) { return {b, kTileColumns * b.column_stride}; }

// Leaves room for whole vectors, and keeps rows from lying a power of two apart, where they would evict each other.
constexpr int64_t packed_depth(int64_t depth) { return hwy::RoundUpTo(depth, kLineFloats) + kLineFloats; }

inline Slices pack_a(Matrix a, int64_t rows, int64_t depth, float* packed) {
  constexpr int64_t kAhead = 4;
  const int64_t stride = packed_depth(depth);
  if (a.column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row) copy_runs(a.from(row, 0).data, 1, 0, depth, 1, packed + row * stride);
    return slices_of_a({packed, stride, 1});
  }
  for (int64_t k = 0; k < depth; ++k) {
    const float* column = a.from(0, k).data;
    prefetch(column + kAhead * a.column_stride, rows);
    for (int64_t row = 0; row < rows; row += kTileRows)
      std::memcpy(packed + row * stride + k * kTileRows, column + row, kTileRows * sizeof(float));
  }
  return {{packed, 1, kTileRows}, kTileRows * stride};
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

inline void pack_transposed_slice(Matrix b, int64_t depth, int64_t columns, float* packed) {
  int64_t column = 0;
  for (; column + 4 <= columns; column += 4)
    for (int64_t k = 0; k < depth; k += 4)
      transpose_square(b.data + column * b.column_stride + k, b.column_stride, packed + k * kTileColumns + column);
  for (; column < columns; ++column)
    for (int64_t k = 0; k < depth; ++k) packed[k * kTileColumns + column] = b.data[column * b.column_stride + k];
}

// Reads b in the order of its memory. The lanes past `columns` hold anything.
inline Slices pack_b(Matrix b, int64_t depth, int64_t columns, float* packed) {
  constexpr int64_t kAhead = 16;
  const int64_t stride = packed_depth(depth);
  if (b.column_stride == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      const float* row = b.data + k * b.row_stride;
      for (int64_t column = 0; column < columns; column += kTileColumns) {
        float* const to = packed + column * stride + k * kTileColumns;
        prefetch(row + kAhead * b.row_stride + column, kTileColumns);
        store(load(row + column), to);
        store(load(row + column + kLanes), to + kLanes);
      }
    }
  } else {
    for (int64_t column = 0; column < columns; column += kTileColumns)
      pack_transposed_slice(b.from(0, column), depth, std::min(kTileColumns, columns - column),
                            packed + column * stride);
  }
  return {{packed, kTileColumns, 1}, kTileColumns * stride};
}
