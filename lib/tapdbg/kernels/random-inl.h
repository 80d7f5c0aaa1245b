// RandomStream::words, a vector of counters at a time. Draw i of a step is the top 24 bits of word (i / 16) % 4 of
// index 16 (i / 64) + i % 16, so that each word of a vector is a run of neighbours at any vector width.

using WordVecs = std::array<WordVec, 4>;

template <int kRotation>
HWY_INLINE void mix(WordVec& a, WordVec& b) {
  a = a + b;
  b = hn::Xor(hn::RotateRight<32 - kRotation>(b), a);
}

template <int kA, int kB, int kC, int kD>
HWY_INLINE void two_rounds(WordVecs& x) {
  mix<kA>(x[0], x[1]);
  mix<kB>(x[2], x[3]);
  mix<kC>(x[0], x[3]);
  mix<kD>(x[2], x[1]);
}

HWY_INLINE void threefry(WordVecs& x, const std::array<uint32_t, 5>& keys) {
  static_assert(RandomStream::kRounds == 12);
#pragma GCC unroll 4
  for (uint32_t group = 0; group < 4; ++group) {
#pragma GCC unroll 4
    for (uint32_t i = 0; i < 4; ++i) x[i] = x[i] + hn::Set(Words(), keys[(group + i) % 5] + (i == 3 ? group : 0));
    if (group == 1) {
      two_rounds<6, 20, 17, 11>(x);
      two_rounds<25, 10, 18, 20>(x);
    } else if (group < 3) {
      two_rounds<10, 26, 11, 21>(x);
      two_rounds<13, 27, 23, 5>(x);
    }
  }
}

inline void uniform(const RandomStream& stream, uint64_t step, int64_t first, int64_t count, float* out) {
  constexpr int64_t kRun = kDrawsPerBlock / 4;
  const RandomStream::Words& key = stream.key();
  const std::array<uint32_t, 5> keys{key[0], key[1], key[2], key[3], 0x1BD11BDAU ^ key[0] ^ key[1] ^ key[2] ^ key[3]};
  for (int64_t block = 0; block < count; block += kDrawsPerBlock) {
    for (int64_t lane = 0; lane < kRun; lane += kLanes) {
      WordVecs x{hn::Iota(Words(), static_cast<uint32_t>((first + block) / 4 + lane)), hn::Zero(Words()),
                 hn::Set(Words(), static_cast<uint32_t>(step)), hn::Set(Words(), static_cast<uint32_t>(step >> 32))};
      threefry(x, keys);
#pragma GCC unroll 4
      for (int64_t word = 0; word < 4; ++word) {
        const int64_t i = block + word * kRun + lane;
        const auto top = hn::BitCast(hn::RebindToSigned<Words>(), hn::ShiftRight<8>(x[word]));
        if (i < count) store(hn::ConvertTo(Floats(), top) * splat(0x1p-24F), out + i);
      }
    }
  }
}
