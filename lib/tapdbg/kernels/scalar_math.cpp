#include "tapdbg/kernels/scalar_math.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

namespace tapdbg {
namespace {

// For a finite, positive x, from the series of 2 atanh((m - 1) / (m + 1)).
double binary_log(double x) {
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < std::numbers::sqrt2 / 2) {
    mantissa *= 2;
    --exponent;
  }
  const double s = (mantissa - 1) / (mantissa + 1);
  double series = 0;
#pragma GCC unroll 16
  for (int n = 15; n >= 1; n -= 2) series = series * (s * s) + 1.0 / n;
  return exponent + 2 * std::numbers::log2e * s * series;
}

double binary_exp(double x) {
  x = std::clamp(x, -200.0, 200.0);
  const double whole = std::floor(x + 0.5);
  const double r = (x - whole) * std::numbers::ln2;
  double series = 1;
#pragma GCC unroll 16
  for (int n = 11; n >= 1; --n) series = 1 + series * (r * (1.0 / n));
  return std::ldexp(series, static_cast<int>(whole));
}

}  // namespace

float power(float base, float exponent) {
  if (exponent == 0 || base == 1) return 1;
  if (std::isnan(base) || std::isnan(exponent)) return base + exponent;
  const bool whole = exponent == std::floor(exponent);
  if (base < 0 && std::isfinite(base) && !whole) return std::numeric_limits<float>::quiet_NaN();
  const double sign = std::signbit(base) && whole && std::abs(std::fmod(exponent, 2.0F)) == 1 ? -1 : 1;
  const double size = std::abs(base);
  if (size == 1) return static_cast<float>(sign);
  if (size == 0 || std::isinf(size))
    return static_cast<float>(sign) * ((size == 0) == (exponent < 0) ? std::numeric_limits<float>::infinity() : 0);
  return static_cast<float>(sign * binary_exp(exponent * binary_log(size)));
}

float modulo(float a, float b) {
  const float remainder = std::fmod(a, b);
  if (remainder == 0) return std::copysign(0.0F, b);
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

double half_turns(float angle) {
  // The bits of 1 / pi, 24 at a time, so that each product with a float is exact and can lose its whole turns at once.
  constexpr std::array kInversePi{0x517cc1, 0xb72722, 0x0a94fe, 0x13abe8, 0xfa9a6e, 0xe06db1, 0x4acc9e, 0x21c820};
  double scaled = angle;
  double sum = 0;
  for (const int bits : kInversePi) {
    scaled *= 0x1p-24;
    sum = std::remainder(sum + std::remainder(scaled * bits, 2.0), 2.0);
  }
  return sum;
}

}  // namespace tapdbg
