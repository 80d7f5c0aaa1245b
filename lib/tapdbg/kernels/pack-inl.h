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
inline Slices packed_slices(const float* b, int64_t stride) { return {{b, kTileColumns, 1}, kTileColumns * stride}; }

// How many strips of kTileRows rows to make. A strip of under four waits for its sums, so eight rows go as two fours.
constexpr int64_t full_strips(int64_t rows) {
  const int64_t left = rows % kTileRows;
  return rows / kTileRows - (rows > kTileRows && (left == 1 || left == 2) ? 1 : 0);
}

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
    // Eight floats are one move. The two too many give way to the next k.
    for (int64_t row = 0; row < rows; row += kTileRows)
      std::memcpy(packed + row * stride + k * kTileRows, column + row, 8 * sizeof(float));
  }
  return {{packed, 1, kTileRows}, kTileRows * stride};
}

#if HWY_TARGET != HWY_SCALAR
// Four floats from each of the places that are 4 * stride apart.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_fours(Tag tag, const float* in, int64_t stride) {
  constexpr int64_t kHalf = hn::MaxLanes(Tag()) / 2;
  if constexpr (kHalf <= 2) {
    return hn::LoadU(tag, in);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_fours(half, in + kHalf * stride, stride), load_fours(half, in, stride));
  }
}

// Packs from `column` on, as many columns at a time as a vector has lanes. Returns the first one that is left.
template <typename Tag>
HWY_INLINE int64_t transpose_columns(Tag tag, Matrix b, int64_t depth, int64_t column, int64_t columns, float* packed) {
  constexpr int64_t kWidth = hn::MaxLanes(Tag());
  for (; column + kWidth <= columns; column += kWidth) {
    for (int64_t k = 0; k < depth; k += 4) {
      const auto fours = [&](int64_t i) HWY_ATTR {
        return load_fours(tag, b.data + (column + i) * b.column_stride + k, b.column_stride);
      };
      const auto low02 = hn::InterleaveLower(tag, fours(0), fours(2));
      const auto high02 = hn::InterleaveUpper(tag, fours(0), fours(2));
      const auto low13 = hn::InterleaveLower(tag, fours(1), fours(3));
      const auto high13 = hn::InterleaveUpper(tag, fours(1), fours(3));
      float* const out = packed + k * kTileColumns + column;
      hn::StoreU(hn::InterleaveLower(tag, low02, low13), tag, out);
      hn::StoreU(hn::InterleaveUpper(tag, low02, low13), tag, out + kTileColumns);
      hn::StoreU(hn::InterleaveLower(tag, high02, high13), tag, out + 2 * kTileColumns);
      hn::StoreU(hn::InterleaveUpper(tag, high02, high13), tag, out + 3 * kTileColumns);
    }
  }
  return column;
}
#endif

inline void pack_transposed_slice(Matrix b, int64_t depth, int64_t columns, float* packed) {
  int64_t column = 0;
#if HWY_TARGET != HWY_SCALAR
  column = transpose_columns(Floats(), b, depth, column, columns, packed);
  column = transpose_columns(hn::CappedTag<float, 4>(), b, depth, column, columns, packed);
#endif
  for (; column < columns; ++column)
    for (int64_t k = 0; k < depth; ++k) packed[k * kTileColumns + column] = b.data[column * b.column_stride + k];
}

// Reads b in the order of its memory, into slices of `stride` rows. The lanes past `columns`, and up to three rows past
// `depth`, get anything.
inline void pack(Matrix b, int64_t first_row, int64_t depth, int64_t columns, int64_t stride, float* packed) {
  constexpr int64_t kAhead = 16;
  packed += first_row * kTileColumns;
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
}

inline Slices pack_b(Matrix b, int64_t depth, int64_t columns, float* packed) {
  const int64_t stride = packed_depth(depth);
  pack(b, 0, depth, columns, stride, packed);
  return packed_slices(packed, stride);
}
