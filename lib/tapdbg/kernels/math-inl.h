// Transcendental functions over `fused`, within a few units in the last place. A recording replays only while their
// bits stay as they are.

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in a float's low bits.
inline constexpr float kLn2High = std::numbers::ln2_v<float>;
inline constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);

// Horner's rule, from the highest power down.
template <typename... Rest>
HWY_INLINE Vec polynomial(Vec x, float highest, Rest... rest) {
  Vec sum = splat(highest);
  ((sum = fused(sum, x, splat(rest))), ...);
  return sum;
}

HWY_INLINE Vec clamp(Vec x, float low, float high) {
  return hn::IfThenElse(x < splat(low), splat(low), hn::IfThenElse(x > splat(high), splat(high), x));
}

HWY_INLINE Vec nearest_to_product(Vec x, float factor) {
  return fused(x, splat(factor), splat(kRounder)) - splat(kRounder);
}

// For a whole n from -126 to 127.
HWY_INLINE Vec two_to_the(Vec n) { return from_bits(hn::ShiftLeft<23>(bits_of(n + splat(kRounder + 127)))); }

// exp(x - n ln 2) - 1, where n is the nearest whole number of ln 2.
HWY_INLINE Vec expm1_of_remainder(Vec x, Vec n) {
  const Vec r = fused(n, splat(-kLn2Low), fused(n, splat(-kLn2High), x));
  return fused(polynomial(r, 1.F / 5040, 1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2), r * r, r);
}

HWY_INLINE Vec exp(Vec x) {
  x = clamp(x, -104, 89);
  const Vec n = nearest_to_product(x, std::numbers::log2e_v<float>);
  const Vec half = nearest_to_product(n, 0.5F);  // 2^n itself may be out of range.
  return (expm1_of_remainder(x, n) + splat(1)) * two_to_the(half) * two_to_the(n - half);
}

// For x up to 88.
HWY_INLINE Vec moderate_expm1(Vec x) {
  x = clamp(x, -20, 88);
  const Vec n = nearest_to_product(x, std::numbers::log2e_v<float>);
  const Vec scale = two_to_the(n);
  return fused(expm1_of_remainder(x, n), scale, scale - splat(1));
}

HWY_INLINE Vec expm1(Vec x) {
  const auto large = x > splat(88);
  return hn::AllFalse(Floats(), large) ? moderate_expm1(x) : hn::IfThenElse(large, exp(x), moderate_expm1(x));
}

HWY_INLINE Vec log(Vec x) {
  // x = m 2^n with m within a factor of sqrt 2 of 1, and log m = 2 atanh((m - 1) / (m + 1)).
  const WordVec least_mantissa = bits_of(splat(std::numbers::sqrt2_v<float> / 2));
  const WordVec shifted = bits_of(x) + (bits_of(splat(1)) - least_mantissa);
  const Vec n = from_bits(hn::ShiftRight<23>(shifted) + bits_of(splat(kRounder))) - splat(kRounder + 127);
  const Vec f = from_bits(hn::And(shifted, hn::Set(Words(), 0x7fffffU)) + least_mantissa) - splat(1);
  const Vec s = f / (f + splat(2));
  const Vec tail = polynomial(s * s, 2.F / 9, 2.F / 7, 2.F / 5, 2.F / 3);
  const Vec log_m = fused(s, fused(tail, s * s, hn::Neg(f)), f);  // 2 s = f - f s
  const Vec ordinary = fused(n, splat(kLn2High), fused(n, splat(kLn2Low), log_m));
  const Vec not_positive = hn::IfThenElse(x == splat(0), splat(-kInfinity), hn::NaN(Floats()));
  return hn::IfThenElse(x > splat(0), hn::IfThenElse(x == splat(kInfinity), x, ordinary), not_positive);
}

HWY_INLINE Vec log1p(Vec x) {
  const Vec sum = x + splat(1);
  const Vec rounded_away = (x - (sum - splat(1))) / sum;
  return log(sum) + hn::IfThenElseZero(hn::IsFinite(rounded_away), rounded_away);
}

HWY_INLINE Vec tanh(Vec x) {
  const Vec e = moderate_expm1(hn::Abs(x) * splat(2));
  return hn::CopySign(hn::IfThenElse(hn::Abs(x) > splat(10), splat(1), e / (e + splat(2))), x);
}

HWY_INLINE Vec sigmoid(Vec x) { return splat(1) / (splat(1) + exp(hn::Neg(x))); }
HWY_INLINE Vec relu(Vec x) { return hn::IfThenZeroElse(x <= splat(0), x); }
HWY_INLINE Vec softplus(Vec x) { return relu(x) + log1p(exp(hn::Neg(hn::Abs(x)))); }

HWY_INLINE Vec normal_cdf(Vec x) {
  // The tail is t p(t) exp(-x^2 / 2). p is a least-squares fit of the relative error for |x| up to 14.
  const Vec t = splat(1) / fused(hn::Abs(x), splat(0.25F), splat(1));
  const Vec p = polynomial(t, 0.025965432F, -0.15389737F, 0.29817724F, -0.20790254F, 0.20305482F, 0.03244963F,
                           0.10384957F, 0.09850521F, 0.099798F);
  const Vec tail = t * p * exp(x * x * splat(-0.5F));
  return hn::IfThenElse(x > splat(0), splat(1) - tail, tail);
}

HWY_INLINE Vec erf(Vec x) {
  // Near 0 the difference below would lose its digits, so there it is Taylor's series.
  const Vec series = polynomial(x * x, 1.F / 76204800, -1.F / 6894720, 1.F / 685440, -1.F / 75600, 1.F / 9360,
                                -1.F / 1320, 1.F / 216, -1.F / 42, 1.F / 10, -1.F / 3, 1.F);
  const Vec tail = normal_cdf(hn::Abs(x) * splat(-std::numbers::sqrt2_v<float>));
  return hn::IfThenElse(hn::Abs(x) < splat(1), x * splat(2 * std::numbers::inv_sqrtpi_v<float>) * series,
                        hn::CopySign(fused(tail, splat(-2), splat(1)), x));
}

// Brings the lanes that are too large for `sine` within half a turn of 0.
HWY_NOINLINE inline Vec without_whole_turns(Vec x, float limit) {
  std::array<float, kLanes> lanes;
  store(x, lanes.data());
  for (float& lane : lanes)
    if (std::abs(lane) > limit) lane = static_cast<float>(half_turns(lane) * std::numbers::pi);
  return load(lanes.data());
}

// sin(x + phase pi), for a phase of 0 or a half.
HWY_INLINE Vec sine(Vec x, float phase) {
  constexpr float kLargest = 1e5;
  if (!hn::AllFalse(Floats(), hn::Abs(x) > splat(kLargest))) x = without_whole_turns(x, kLargest);
  const Vec rounded = fused(x, splat(std::numbers::inv_pi_v<float>), splat(phase)) + splat(kRounder);
  const Vec turns = splat(phase) - (rounded - splat(kRounder));
  const Vec r = fused(turns, splat(-0x1.ee59dap-49F),
                      fused(turns, splat(-0x1.777a5cp-24F), fused(turns, splat(0x1.921fb6p+1F), x)));
  const Vec tail =
      polynomial(r * r, 1.F / 6227020800.F, -1.F / 39916800, 1.F / 362880, -1.F / 5040, 1.F / 120, -1.F / 6);
  const Vec odd_sign = from_bits(hn::ShiftLeft<31>(bits_of(rounded)));
  return hn::Xor(clamp(fused(tail, r * r * r, r), -1, 1), odd_sign);
}

HWY_INLINE Vec sin(Vec x) { return sine(x, 0); }
HWY_INLINE Vec cos(Vec x) {
  // Near 0 the general path can miss 1 by a unit in the last place.
  const Vec near_zero = polynomial(x * x, 1.F / 40320, -1.F / 720, 1.F / 24, -1.F / 2, 1.F);
  return hn::IfThenElse(hn::Abs(x) < splat(0.5F), near_zero, sine(x, 0.5F));
}
