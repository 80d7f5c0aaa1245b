#include "tapdbg/kernels/scalar_math.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

namespace tapdbg {
namespace {

double binary_exp(double x) {
  x = std::clamp(x, -200.0, 200.0);
  const double whole = std::floor(x + 0.5);
  const double r = (x - whole) * std::numbers::ln2;
  double series = 1;
#pragma GCC unroll 16
  for (int n = 11; n >= 1; --n) series = 1 + series * (r * (1.0 / n));
  return std::ldexp(series, static_cast<int>(whole));
}

// For t from 0 to 1. Halving the angle twice makes the series short.
double arctan(double t) {
  for (int i = 0; i < 2; ++i) t /= 1 + std::sqrt(1 + t * t);
  double series = 0;
  for (int n = 15; n >= 1; n -= 2) series = 1.0 / n - series * (t * t);
  return 4 * t * series;
}

// erf(x) over its derivative, for x from 0 to 4. All the terms are positive, so nothing cancels.
double erf_over_slope(double x) {
  double sum = 0;
  double term = x;
  for (int n = 3; term > sum * 0x1p-54; n += 2) {
    sum += term;
    term *= 2 * x * x / n;
  }
  return sum;
}

}  // namespace

// From the series of 2 atanh((m - 1) / (m + 1)).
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

float floor_divide(float a, float b) {
  if (b == 0) return a / b;
  // The remainder is exact, so this quotient is whole but for its rounding. floor(a / b) could be one too large.
  const double remainder = std::fmod(a, b);
  const double whole = std::round((a - remainder) / b) - (remainder != 0 && (remainder < 0) != (b < 0) ? 1 : 0);
  return whole == 0 ? std::copysign(0.0F, a / b) : static_cast<float>(whole);
}

float arctan2(float y, float x) {
  if (std::isnan(x) || std::isnan(y)) return x + y;
  const double rise = std::abs(y);
  const double run = std::abs(x);
  double angle = rise == 0 ? 0 : std::numbers::pi / 4;
  if (rise < run) angle = arctan(rise / run);
  if (rise > run) angle = std::numbers::pi / 2 - arctan(run / rise);
  return std::copysign(static_cast<float>(std::signbit(x) ? std::numbers::pi - angle : angle), y);
}

float erfinv(float y) {
  const double size = std::abs(y);
  if (!(size < 1)) return size == 1 ? y * std::numeric_limits<float>::infinity() : std::nanf("");
  // erf(x)^2 is near 1 - exp(-4 x^2 / pi). That gives a first guess from below, and Newton's method on
  // log(1 - erf(x)), which is nearly a parabola, refines it.
  double x = std::sqrt(-std::numbers::pi / 4 * std::numbers::ln2 * binary_log(1 - size * size));
  for (int i = 0; i < 5; ++i) {
    const double slope = 2 * std::numbers::inv_sqrtpi * binary_exp(-x * x * std::numbers::log2e);
    const double value = slope * erf_over_slope(x);
    // For a tiny y the logarithm would lose its digits, and is nearly a straight line.
    const double excess =
        size < 0.5 ? size - value : (1 - value) * std::numbers::ln2 * binary_log((1 - value) / (1 - size));
    x += excess / slope;
  }
  return std::copysign(static_cast<float>(x), y);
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
