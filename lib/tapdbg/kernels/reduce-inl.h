// Reductions, in an order that no vector width changes.

inline constexpr int64_t kChains = 16;  // Element i of a row joins chain i % 16.
inline constexpr int64_t kChainVectors = kChains / kLanes;

template <Reduction kReduction, typename V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (kReduction == Reduction::sum) return a + b;
  return kReduction == Reduction::max ? maximum(a, b) : minimum(a, b);
}

constexpr float identity(Reduction reduction) {
  if (reduction == Reduction::sum) return 0;
  return reduction == Reduction::max ? -kInfinity : kInfinity;
}

using OneFloat = hn::CappedTag<float, 1>;

template <Reduction kReduction>
HWY_INLINE float reduce_in_order(float start, const float* in, int64_t count) {
  auto result = hn::Set(OneFloat(), start);
  for (int64_t i = 0; i < count; ++i) result = combine<kReduction>(result, hn::LoadU(OneFloat(), in + i));
  return hn::GetLane(result);
}

// Folds the lanes in halves.
template <Reduction kReduction, typename Tag>
HWY_INLINE float fold(Tag tag, hn::Vec<Tag> lanes) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(Tag()) > 1) {
    const hn::Half<Tag> half;
    return fold<kReduction>(half, combine<kReduction>(hn::LowerHalf(half, lanes), hn::UpperHalf(half, lanes)));
  }
#endif
  return hn::GetLane(hn::BitCast(tag, lanes));
}

inline constexpr int64_t kLongestUnsplit = 2048;

template <Reduction kReduction>
HWY_INLINE float reduce_row(const float* in, int64_t count) {
  std::array<Vec, kChainVectors> chains;
  chains.fill(splat(identity(kReduction)));
  int64_t i = 0;
  for (; i + kChains <= count; i += kChains) {
#pragma GCC unroll 16
    for (int64_t v = 0; v < kChainVectors; ++v) chains[v] = combine<kReduction>(chains[v], load(in + i + v * kLanes));
  }
#pragma GCC unroll 4
  for (int64_t width = kChainVectors / 2; width > 0; width /= 2) {
#pragma GCC unroll 8
    for (int64_t v = 0; v < width; ++v) chains[v] = combine<kReduction>(chains[v], chains[v + width]);
  }
  return reduce_in_order<kReduction>(fold<kReduction>(Floats(), chains[0]), in + i, count - i);
}

// A long row is halved, so that rounding errors grow with the logarithm of its length.
template <Reduction kReduction>
float reduce_long_row(const float* in, int64_t count) {
  if (count <= kLongestUnsplit) return reduce_row<kReduction>(in, count);
  const int64_t half = count / 2 / kChains * kChains;
  const float second = reduce_long_row<kReduction>(in + half, count - half);
  return reduce_in_order<kReduction>(reduce_long_row<kReduction>(in, half), &second, 1);
}

// Each column is reduced in order of its rows.
template <Reduction kReduction, int64_t kVectors>
HWY_INLINE void reduce_columns(const float* in, int64_t rows, int64_t stride, int64_t columns, float* out) {
  std::array<Vec, kVectors> results;
  results.fill(splat(identity(kReduction)));
#pragma GCC unroll 2
  for (int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 8
    for (int64_t v = 0; v < kVectors; ++v)
      results[v] = combine<kReduction>(results[v], load(in + row * stride + v * kLanes));
  }
#pragma GCC unroll 8
  for (int64_t v = 0; v < kVectors; ++v) store_first(results[v], out + v * kLanes, columns - v * kLanes);
}

// Several at once, so that they share the loop.
template <Reduction kReduction>
HWY_NOINLINE void reduce_short_rows(const float* in, int64_t rows, int64_t length, float* out) {
  constexpr int64_t kAtOnce = 4;
  for (; rows >= kAtOnce; rows -= kAtOnce, in += kAtOnce * length, out += kAtOnce) {
    std::array<float, kAtOnce> results;
    results.fill(identity(kReduction));
    for (int64_t i = 0; i < length; ++i) {
#pragma GCC unroll 4
      for (int64_t row = 0; row < kAtOnce; ++row)
        results[row] = reduce_in_order<kReduction>(results[row], in + row * length + i, 1);
    }
#pragma GCC unroll 4
    for (int64_t row = 0; row < kAtOnce; ++row) out[row] = results[row];
  }
  for (; rows > 0; --rows, in += length) *out++ = reduce_in_order<kReduction>(identity(kReduction), in, length);
}

template <Reduction kReduction>
HWY_NOINLINE void reduce_rows(const float* in, int64_t rows, int64_t length, float* out) {
  for (; rows > 0; --rows, in += length)
    *out++ = length <= kLongestUnsplit ? reduce_row<kReduction>(in, length) : reduce_long_row<kReduction>(in, length);
}

template <Reduction kReduction>
void reduce_axis(const float* in, AxisView view, int64_t first, int64_t last, float* out) {
  const auto [outer, length, inner] = view;
  if (inner == 1)
    return (length < kChains ? reduce_short_rows<kReduction> : reduce_rows<kReduction>)(in, outer, length, out);
  for (int64_t o = 0; o < outer; ++o, in += length * inner, out += inner) {
    int64_t i = first;
    for (; i + 8 * kLanes <= last; i += 8 * kLanes)
      reduce_columns<kReduction, 8>(in + i, length, inner, 8 * kLanes, out + i);
    for (; i + 4 * kLanes <= last; i += 4 * kLanes)
      reduce_columns<kReduction, 4>(in + i, length, inner, 4 * kLanes, out + i);
    for (; i + kLanes < last; i += 2 * kLanes) reduce_columns<kReduction, 2>(in + i, length, inner, last - i, out + i);
    if (i < last) reduce_columns<kReduction, 1>(in + i, length, inner, last - i, out + i);
  }
}

inline void reduce(Reduction reduction, const float* in, AxisView view, int64_t first, int64_t last, float* out) {
  if (reduction == Reduction::sum) return reduce_axis<Reduction::sum>(in, view, first, last, out);
  if (reduction == Reduction::max) return reduce_axis<Reduction::max>(in, view, first, last, out);
  reduce_axis<Reduction::min>(in, view, first, last, out);
}

inline bool all_finite(const float* in, int64_t count) {
  // Anything finite less itself is +0, whose bits are all clear.
  WordVec seen = hn::Zero(Words());
  const auto residue = [](Vec x) HWY_ATTR { return hn::Sub(x, x); };
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kLanes <= count; i += kLanes) seen = hn::Or(seen, bits_of(residue(load(in + i))));
  if (i < count)
    seen = hn::Or(seen, bits_of(hn::IfThenElseZero(hn::FirstN(Floats(), count - i), residue(load(in + i)))));
  return hn::AllTrue(Words(), seen == hn::Zero(Words()));
}

// The square of a float is exact in a double, so it does not matter here whether MulAdd is fused.
inline Moments moments(const float* in, int64_t count) {
  constexpr int64_t kAhead = 512;  // With many watches, a tensor has left the cache by the time it is measured.
  const hn::ScalableTag<double> doubles;
  const hn::Rebind<float, decltype(doubles)> narrow;
  constexpr int64_t kWidth = hn::MaxLanes(doubles);
  std::array<hn::Vec<decltype(doubles)>, kChains / kWidth> sums;
  sums.fill(hn::Zero(doubles));
  auto squares = sums;
  Vec least = splat(kInfinity);
  Vec most = splat(-kInfinity);
  WordVec zeros = hn::Zero(Words());
  int64_t i = 0;
  for (; i + kChains <= count; i += kChains) {
    prefetch(in + i + kAhead, kChains);
#pragma GCC unroll 16
    for (int64_t v = 0; v < kChains / kWidth; ++v) {
      const auto x = hn::PromoteTo(doubles, hn::LoadU(narrow, in + i + v * kWidth));
      sums[v] = sums[v] + x;
      squares[v] = hn::MulAdd(x, x, squares[v]);
    }
#pragma GCC unroll 16
    for (int64_t v = 0; v < kChainVectors; ++v) {
      const Vec x = load(in + i + v * kLanes);
      least = hn::Min(least, x);
      most = hn::Max(most, x);
      zeros = zeros - bits_of(hn::VecFromMask(Floats(), x == splat(0)));
    }
  }
  Moments result{.min = hn::GetLane(hn::MinOfLanes(Floats(), least)),
                 .max = hn::GetLane(hn::MaxOfLanes(Floats(), most)),
                 .zeros = hn::GetLane(hn::SumOfLanes(Words(), zeros))};
  const auto total = [&](const auto& chains) HWY_ATTR {
    std::array<double, kChains> ends;
#pragma GCC unroll 16
    for (int64_t v = 0; v < kChains / kWidth; ++v) hn::StoreU(chains[v], doubles, ends.data() + v * kWidth);
    return std::accumulate(ends.begin(), ends.end(), 0.0);
  };
  result.sum = total(sums);
  result.squares = total(squares);
  for (; i < count; ++i) {
    result.sum += in[i];
    result.squares += static_cast<double>(in[i]) * in[i];
    result.min = std::min(result.min, in[i]);
    result.max = std::max(result.max, in[i]);
    result.zeros += in[i] == 0 ? 1 : 0;
  }
  return result;
}
