// Element-wise kernels.

HWY_INLINE Vec truth(hn::Mask<Floats> holds) { return hn::IfThenElseZero(holds, splat(1)); }

// Halves go to the even neighbour. From 2^23 on, every float is whole.
HWY_INLINE Vec round(Vec x) {
  const Vec nearest = hn::CopySign((hn::Abs(x) + splat(0x1p23F)) - splat(0x1p23F), x);
  return hn::IfThenElse(hn::Abs(x) < splat(0x1p23F), nearest, x);
}

HWY_INLINE Vec floor(Vec x) {
  const Vec nearest = round(x);
  return nearest - truth(nearest > x);
}

template <Map kMap>
float apply_to_scalars(float a, float b) {
  // clang-format off
  switch (kMap) {
    case Map::erfinv: return erfinv(a);
    case Map::floor_divide: return floor_divide(a, b);
    case Map::modulo: return modulo(a, b);
    case Map::arctan2: return arctan2(a, b);
    default: return power(a, b);
  }
  // clang-format on
}

template <Map kMap>
HWY_INLINE Vec apply(Vec a, Vec b, Vec c) {
  // clang-format off
  switch (kMap) {
    case Map::negate: return hn::Neg(a);
    case Map::abs: return hn::Abs(a);
    case Map::square: return a * a;
    case Map::sqrt: return hn::Sqrt(a);
    case Map::floor: return floor(a);
    case Map::round: return round(a);
    case Map::sign: return hn::IfThenElse(hn::IsNaN(a), a, truth(a > splat(0)) - truth(a < splat(0)));
    case Map::is_finite: return truth(hn::IsFinite(a));
    case Map::exp: return exp(a);
    case Map::expm1: return expm1(a);
    case Map::log: return log(a);
    case Map::log1p: return log1p(a);
    case Map::sin: return sin(a);
    case Map::cos: return cos(a);
    case Map::tanh: return tanh(a);
    case Map::sigmoid: return sigmoid(a);
    case Map::softplus: return softplus(a);
    case Map::normal_cdf: return normal_cdf(a);
    case Map::erf: return erf(a);
    case Map::relu: return relu(a);
    case Map::add: return a + b;
    case Map::subtract: return a - b;
    case Map::multiply: return a * b;
    case Map::divide: return a / b;
    case Map::maximum: return maximum(a, b);
    case Map::minimum: return minimum(a, b);
    case Map::less: return truth(a < b);
    case Map::less_equal: return truth(a <= b);
    case Map::equal: return truth(a == b);
    case Map::not_equal: return truth(hn::Not(a == b));
    case Map::gate: return hn::IfThenElse(a > splat(0), b, hn::Sub(b, b));
    case Map::select: return hn::IfThenElse(a == splat(0), c, b);
    case Map::lerp: return fused(b - a, c, a);
    default: return a;
  }
  // clang-format on
}

// Operand kIndex of a map: a vector at each place, or one value for all of them, or unused.
template <Map kMap, unsigned kScalars, int kIndex>
struct MapOperand {
  static constexpr bool kScalar = (kScalars >> kIndex & 1) != 0;

  HWY_INLINE explicit MapOperand(const float* values) : data(values), same(splat(kScalar ? *values : 0)) {}
  HWY_INLINE Vec at(int64_t i) const { return kScalar || kIndex >= facts_of(kMap).arity ? same : load(data + i); }

  const float* data;
  Vec same;
};

template <Map kMap, unsigned kScalars>
void map_elements(const float* a, const float* b, const float* c, float* out, int64_t count) {
  constexpr MapFacts kFacts = facts_of(kMap);
  if constexpr (kFacts.cycles == MapFacts::kScalar) {
    for (int64_t i = 0; i < count; ++i)
      out[i] = apply_to_scalars<kMap>(a[kScalars & 1 ? 0 : i], kFacts.arity == 1 ? 0 : b[kScalars & 2 ? 0 : i]);
  } else {
    const MapOperand<kMap, kScalars, 0> first(a);
    const MapOperand<kMap, kScalars, 1> second(b);
    const MapOperand<kMap, kScalars, 2> third(c);
    const auto compute = [&](int64_t i)
                             HWY_ATTR { store(apply<kMap>(first.at(i), second.at(i), third.at(i)), out + i); };
    int64_t i = 0;
    if constexpr (kLanes > 1 && kFacts.cycles <= facts_of(Map::divide).cycles) {  // The loop's own cost would show.
      for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
#pragma GCC unroll 4
        for (int64_t j = 0; j < 4; ++j) compute(i + j * kLanes);
      }
    }
    for (; i < count; i += kLanes) compute(i);
  }
}

// Eight entries for each function: one for each choice of scalar operands, of which the spare ones repeat.
template <size_t... kEntry>
constexpr std::array<MapKernel, sizeof...(kEntry)> map_table(std::index_sequence<kEntry...>) {
  return {map_elements<kMaps[kEntry / 8].map, kEntry % (1U << kMaps[kEntry / 8].arity)>...};
}

inline MapKernel map(Map map, unsigned scalars) {
  static constexpr auto kTable = map_table(std::make_index_sequence<kMaps.size() * 8>());
  return kTable.at(static_cast<size_t>(map) * 8 + scalars);
}

inline void adam(const AdamOperands& operands, const float* gradient, float* update, int64_t first, int64_t count) {
  constexpr int64_t kAhead = 16 * kLineFloats;
  const auto [old_m, old_v, new_m, new_v, m_share, v_share, epsilon, rate, old_weights, weights] = operands;
  const std::array<Vec, 4> same{splat(*m_share), splat(*v_share), splat(*epsilon), splat(*rate)};
  for (int64_t i = 0; i < count; i += kLanes) {
    if (i % kLineFloats == 0) {
      prefetch(gradient + i + kAhead);
      prefetch(old_m + first + i + kAhead);
      prefetch(old_v + first + i + kAhead);
      prefetch(old_weights + first + i + kAhead);
    }
    const Vec g = load(gradient + i);
    const Vec m = apply<Map::lerp>(load(old_m + first + i), g, same[0]);
    store(m, new_m + first + i);
    const Vec v = apply<Map::lerp>(load(old_v + first + i), g * g, same[1]);
    store(v, new_v + first + i);
    const Vec change = m * same[3] / (hn::Sqrt(v) + same[2]);
    store(change, update + i);
    if (weights != nullptr) store(load(old_weights + first + i) + change, weights + first + i);
  }
}

template <Map kMap>
HWY_INLINE void add_bias_then(Bias bias, const float* in, float* out, int64_t column, int64_t count) {
  for (; count > 0; column = 0) {
    const int64_t run = std::min(bias.width - column, count);
    const auto result = [&](Vec x, int64_t i) HWY_ATTR {
      const Vec sum = x + load(bias.row + column + i);
      return apply<kMap>(sum, sum, sum);
    };
    int64_t i = 0;
    for (; i + 2 * kLanes <= run; i += 2 * kLanes) {
      store(result(load(in + i), i), out + i);
      store(result(load(in + i + kLanes), i + kLanes), out + i + kLanes);
    }
    for (; i < run; i += kLanes) store_first(result(load_first(in + i, run - i), i), out + i, run - i);
    in += run;
    out += run;
    count -= run;
  }
}

inline void add_bias(const Bias& bias, const float* in, float* out, int64_t first, int64_t count) {
  if (bias.rectified) return add_bias_then<Map::relu>(bias, in, out, first % bias.width, count);
  add_bias_then<Map::copy>(bias, in, out, first % bias.width, count);
}

// Copies `rows` runs of `count` elements, in order, since each may overwrite the start of the next.
HWY_INLINE void copy_runs(const float* in, int64_t rows, int64_t row_stride, int64_t count, int64_t stride,
                          float* out) {
  if (stride == 0) {
    for (; rows > 0; --rows, in += row_stride, out += count) {
      const Vec same = splat(*in);
      for (int64_t i = 0; i < count; i += kWidestVector) {
#pragma GCC unroll 16
        for (int64_t j = 0; j < kWidestVector; j += kLanes) store(same, out + i + j);
      }
    }
  } else if (stride == 1) {
    for (; rows > 0; --rows, in += row_stride, out += count)
      for (int64_t i = 0; i < count; i += kWidestVector) {
#pragma GCC unroll 16
        for (int64_t j = 0; j < kWidestVector; j += kLanes) store(load(in + i + j), out + i + j);
      }
  } else {
    for (; rows > 0; --rows, in += row_stride, out += count)
      for (int64_t i = 0; i < count; ++i) out[i] = in[i * stride];
  }
}

inline void copy_strided(const float* in, const StridedLayout& layout, int64_t first, int64_t count, float* out) {
  const size_t last = layout.shape.size() - 1;
  const int64_t width = layout.shape[last];
  for (const int64_t end = first + count; first < end;) {
    // Finish a row that is begun, or else take as many whole rows as follow each other.
    const int64_t column = first % width;
    int64_t row = first / width;
    const int64_t run = std::min(width - column, end - first);
    const int64_t rows_left = layout.shape[last - 1] - row % layout.shape[last - 1];
    const int64_t rows = run == width ? std::min(rows_left, (end - first) / width) : 1;
    int64_t offset = column * layout.strides[last];
    for (size_t axis = last - 1; axis > 0; row /= layout.shape[axis--])
      offset += row % layout.shape[axis] * layout.strides[axis];
    copy_runs(in + offset + row * layout.strides[0], rows, layout.strides[last - 1], run, layout.strides[last], out);
    first += rows * run;
    out += rows * run;
  }
}
