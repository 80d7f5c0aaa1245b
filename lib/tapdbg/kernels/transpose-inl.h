// Transposes a matrix in blocks that are shuffled in registers.

#if HWY_TARGET != HWY_SCALAR
// Blocks of as many rows as a vector has lanes, and four columns. The last along each axis overlaps the one before it.
template <typename Tag>
HWY_INLINE void transpose_blocks(Tag tag, const Transposition& matrix) {
  constexpr int64_t kRows = hn::MaxLanes(Tag());
  const int64_t in_stride = matrix.in_stride;
  const int64_t out_stride = matrix.out_stride;
  const int64_t rows = matrix.rows;
  const int64_t columns = matrix.columns;
  for (int64_t rows_done = 0; rows_done < rows; rows_done += kRows) {
    const int64_t row = std::min(rows_done, rows - kRows);
    for (int64_t columns_done = 0; columns_done < columns; columns_done += 4) {
      const int64_t column = std::min(columns_done, columns - 4);
      const float* const in = matrix.in + row * in_stride + column;
      float* const out = matrix.out + column * out_stride + row;
      const auto fours = [&](int64_t i) HWY_ATTR { return load_fours(tag, in + i * in_stride, in_stride); };
      const auto low02 = hn::InterleaveLower(tag, fours(0), fours(2));
      const auto high02 = hn::InterleaveUpper(tag, fours(0), fours(2));
      const auto low13 = hn::InterleaveLower(tag, fours(1), fours(3));
      const auto high13 = hn::InterleaveUpper(tag, fours(1), fours(3));
      hn::StoreU(hn::InterleaveLower(tag, low02, low13), tag, out);
      hn::StoreU(hn::InterleaveUpper(tag, low02, low13), tag, out + out_stride);
      hn::StoreU(hn::InterleaveLower(tag, high02, high13), tag, out + 2 * out_stride);
      hn::StoreU(hn::InterleaveUpper(tag, high02, high13), tag, out + 3 * out_stride);
    }
  }
}
#endif

inline void transpose(const Transposition& matrix) {
  const auto [in, in_stride, out, out_stride, rows, columns] = matrix;
#if HWY_TARGET != HWY_SCALAR
  if (columns >= 4 && rows >= kLanes) return transpose_blocks(Floats(), matrix);
  if (columns >= 4 && rows >= 4) return transpose_blocks(hn::CappedTag<float, 4>(), matrix);
#endif
  // The longer axis makes the inner loop.
  if (rows < columns) {
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < columns; ++column)
        out[column * out_stride + row] = in[row * in_stride + column];
  } else {
    for (int64_t column = 0; column < columns; ++column)
      for (int64_t row = 0; row < rows; ++row) out[column * out_stride + row] = in[row * in_stride + column];
  }
}
