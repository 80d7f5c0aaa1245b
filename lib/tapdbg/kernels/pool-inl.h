// Max pooling and resampling. Each works on a vector of channels at a time.

// The taps of a window that lie within the image, along one axis.
struct TapRange {
  int64_t first_pixel;
  int64_t count;
};

HWY_INLINE TapRange taps_within(const WindowAxis& axis, int64_t window) {
  const int64_t start = axis.pixel(window, 0);
  const int64_t first = std::max<int64_t>(0, start);
  return {first, std::min(axis.input, start + axis.taps) - first};
}

// The part of a window that lies within the image. Pooling has no dilation, and no window of padding alone.
struct Box {
  int64_t first;  // Offsets and strides count floats.
  std::array<int64_t, 3> counts;
  std::array<int64_t, 3> strides;

  template <typename Visit>
  HWY_INLINE void for_each_tap(int64_t channel, const Visit& visit) const {
    uint32_t tap = 0;
    for (int64_t z = 0; z < counts[0]; ++z) {
      for (int64_t y = 0; y < counts[1]; ++y) {
        int64_t offset = first + channel + z * strides[0] + y * strides[1];
        for (int64_t x = 0; x < counts[2]; ++x, offset += strides[2]) visit(offset, tap++);
      }
    }
  }
};

// Calls `visit(box, offset of the result)` for the windows of some samples, in order.
template <typename Visit>
HWY_INLINE void for_each_box(const Windows& windows, int64_t first_sample, int64_t last_sample, const Visit& visit) {
  const auto& [depth, height, width] = windows.axes;
  const int64_t channels = windows.channels;
  const std::array strides{height.input * width.input * channels, width.input * channels, channels};
  int64_t result = first_sample * windows.per_sample() * channels;
  for (int64_t plane = first_sample * depth.output; plane < last_sample * depth.output; ++plane) {
    const TapRange z = taps_within(depth, plane % depth.output);
    for (int64_t row = 0; row < height.output; ++row) {
      const TapRange y = taps_within(height, row);
      const int64_t line =
          (plane / depth.output * depth.input + z.first_pixel) * strides[0] + y.first_pixel * strides[1];
      for (int64_t column = 0; column < width.output; ++column, result += channels) {
        const TapRange x = taps_within(width, column);
        visit(Box{line + x.first_pixel * channels, {z.count, y.count, x.count}, strides}, result);
      }
    }
  }
}

// Of equals the first stays, and a NaN beats any number.
HWY_INLINE auto beats(Vec key, Vec best) { return hn::AndNot(hn::IsNaN(best), hn::Or(key > best, hn::IsNaN(key))); }

// Pooling takes this many vectors of channels at once where it can, so that they share the loops over the taps.
inline constexpr int64_t kPoolVectors = std::min<int64_t>(4, 2 * kWidestVector / kLanes);

// What `entry(offset, tap)` gives for the place of each lane's largest key.
template <int64_t kVectors, typename Entry>
HWY_INLINE std::array<Vec, kVectors> at_maxima(const Box& box, const float* keys, int64_t channel, const Entry& entry) {
  std::array<Vec, kVectors> best;
  std::array<Vec, kVectors> picked;
#pragma GCC unroll 4
  for (int64_t v = 0; v < kVectors; ++v) {
    best[v] = load(keys + box.first + channel + v * kLanes);
    picked[v] = entry(box.first + channel + v * kLanes, 0);
  }
  box.for_each_tap(channel, [&](int64_t offset, uint32_t tap) HWY_ATTR {
    if (tap == 0) return;
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
      const Vec key = load(keys + offset + v * kLanes);
      const auto wins = beats(key, best[v]);
      best[v] = hn::IfThenElse(wins, key, best[v]);
      picked[v] = hn::IfThenElse(wins, entry(offset + v * kLanes, tap), picked[v]);
    }
  });
  return picked;
}

template <int64_t kVectors>
HWY_INLINE void pick_in_box(const Box& box, const float* keys, const float* values, float* out, int64_t channel,
                            int64_t lanes) {
  const std::array<Vec, kVectors> picked =
      at_maxima<kVectors>(box, keys, channel, [&](int64_t offset, uint32_t) HWY_ATTR { return load(values + offset); });
#pragma GCC unroll 4
  for (int64_t v = 0; v < kVectors; ++v) store_first(picked[v], out + channel + v * kLanes, lanes);
}

template <int64_t kVectors>
HWY_INLINE void add_in_box(const Box& box, const float* keys, const float* values, float* out, int64_t channel,
                           int64_t lanes) {
  const std::array<Vec, kVectors> winners = at_maxima<kVectors>(
      box, keys, channel, [](int64_t, uint32_t tap) HWY_ATTR { return from_bits(hn::Set(Words(), tap)); });
  box.for_each_tap(channel, [&](int64_t offset, uint32_t tap) HWY_ATTR {
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
      float* const to = out + offset + v * kLanes;
      const auto won = hn::RebindMask(Floats(), bits_of(winners[v]) == hn::Set(Words(), tap));
      store_first(load_first(to, lanes) + hn::IfThenElseZero(won, load(values + channel + v * kLanes)), to, lanes);
    }
  });
}

HWY_FLATTEN inline void pick_at_maxima(const Windows& windows, const float* keys, const float* values, float* out,
                                       int64_t first, int64_t last) {
  const int64_t channels = windows.channels;
  for_each_box(windows, first, last, [&](const Box& box, int64_t result) HWY_ATTR {
    int64_t channel = 0;
    for (; channel + kPoolVectors * kLanes <= channels; channel += kPoolVectors * kLanes)
      pick_in_box<kPoolVectors>(box, keys, values, out + result, channel, kLanes);
    for (; channel < channels; channel += kLanes)
      pick_in_box<1>(box, keys, values, out + result, channel, channels - channel);
  });
}

HWY_FLATTEN inline void add_at_maxima(const Windows& windows, const float* keys, const float* values, float* out,
                                      int64_t first, int64_t last) {
  const int64_t channels = windows.channels;
  const int64_t sample_size = windows.pixels_per_sample() * channels;
  for (int64_t sample = first; sample < last; ++sample) {
    std::fill_n(out + sample * sample_size, sample_size, 0.0F);
    for_each_box(windows, sample, sample + 1, [&](const Box& box, int64_t result) HWY_ATTR {
      int64_t channel = 0;
      for (; channel + kPoolVectors * kLanes <= channels; channel += kPoolVectors * kLanes)
        add_in_box<kPoolVectors>(box, keys, values + result, out, channel, kLanes);
      for (; channel < channels; channel += kLanes)
        add_in_box<1>(box, keys, values + result, out, channel, channels - channel);
    });
  }
}

inline void weighted_sum(const float* in, int64_t width, std::span<const WeightedRow> terms, float* out) {
  for (int64_t column = 0; column < width; column += kLanes) {
    Vec total = splat(0);
    for (const auto& [row, weight] : terms) total = fused(splat(weight), load(in + row * width + column), total);
    store_first(total, out + column, width - column);
  }
}
