// What all vector kernels share. Like the other -inl.h files, kernels.cpp includes it once for each instruction set.

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Vec = hn::Vec<Floats>;
using WordVec = hn::Vec<Words>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vec splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, Floats(), to); }
HWY_INLINE WordVec bits_of(Vec value) { return hn::BitCast(Words(), value); }
HWY_INLINE Vec from_bits(WordVec bits) { return hn::BitCast(Floats(), bits); }

// Loads the first `count` lanes only, where the others may be another thread's.
HWY_INLINE Vec load_first(const float* from, int64_t count) {
  return count >= kLanes ? load(from) : hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), from);
}

// Stores the first `count` lanes only. Before AVX-512, overlapping copies are far quicker than AMD's masked store.
HWY_INLINE void store_first(Vec value, float* to, int64_t count) {
  if (count >= kLanes) return store(value, to);
  if (kLanes == kWidestVector) return hn::BlendedStore(value, hn::FirstN(Floats(), count), Floats(), to);
  HWY_ALIGN std::array<float, kWidestVector> lanes;
  store(value, lanes.data());
  const auto copy_ends = [&](int64_t width) {
    std::memcpy(to, lanes.data(), width * sizeof(float));
    std::memcpy(to + count - width, lanes.data() + count - width, width * sizeof(float));
  };
  if (kLanes > 4 && count >= 4) {
    copy_ends(4);
  } else if (kLanes > 2 && count >= 2) {
    copy_ends(2);
  } else if (kLanes > 1 && count == 1) {
    *to = lanes[0];
  }
}

// a * b + c, rounded once. Highway's MulAdd rounds twice where the instruction set lacks it.
HWY_INLINE Vec fused(Vec a, Vec b, Vec c) {
#if HWY_NATIVE_FMA
  return hn::MulAdd(a, b, c);
#else
  std::array<std::array<float, kLanes>, 3> lanes;
  store(a, lanes[0].data());
  store(b, lanes[1].data());
  store(c, lanes[2].data());
  for (int64_t i = 0; i < kLanes; ++i) lanes[0][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  return load(lanes[0].data());
#endif
}

// These pass a NaN on from either side, which the hardware's own do not.
template <typename V>
HWY_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b);
}

template <typename V>
HWY_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(a)), a, b);
}
