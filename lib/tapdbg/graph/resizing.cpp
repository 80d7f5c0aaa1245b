#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/images.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/graph/resampling.h"

namespace tapdbg {
namespace {

// The filters use tapdbg's own functions, since the C library's results change with its version.
double own(Map map, double argument) {
  std::array<float, kWidestVector> lanes{static_cast<float>(argument)};
  active_kernels().map(map, 0)(lanes.data(), nullptr, nullptr, lanes.data(), 1);
  return lanes[0];
}

double lanczos(double x, double radius) {
  if (x == std::floor(x)) return x == 0 ? 1 : 0;
  const double angle = std::numbers::pi * x;
  return radius * own(Map::sin, angle) * own(Map::sin, angle / radius) / (angle * angle);
}

// The weight of a pixel at a distance of x, up to the radius.
struct Filter {
  double radius;
  double (*weight)(double x);
};

Filter filter_for(Interpolation interpolation) {
  switch (interpolation) {
    case Interpolation::bicubic:
      return {2, [](double x) { return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2; }};
    case Interpolation::mitchellcubic:
      return {2, [](double x) { return x < 1 ? (21 * x - 36) * x * x + 16 : ((36 - 7 * x) * x - 60) * x + 32; }};
    case Interpolation::lanczos3:
      return {3, [](double x) { return lanczos(x, 3); }};
    case Interpolation::lanczos5:
      return {5, [](double x) { return lanczos(x, 5); }};
    case Interpolation::gaussian:
      return {1.5, [](double x) { return own(Map::exp, -2 * x * x); }};
    default:
      return {1, [](double x) { return 1 - x; }};
  }
}

// The weights of the pixels within the image are scaled to a sum of 1.
Resampling filtered(int64_t old_length, int64_t length, Interpolation interpolation, bool antialias) {
  const Filter filter = filter_for(interpolation);
  const double scale = static_cast<double>(old_length) / static_cast<double>(length);
  const double width = antialias ? std::max(1.0, scale) : 1;
  const auto reach = static_cast<int64_t>(filter.radius * width) + 1;
  Resampling resampling(old_length, length, 2 * reach + 1);
  for (int64_t entry = 0; entry < length; ++entry) {
    double centre = (static_cast<double>(entry) + 0.5) * scale - 0.5;
    // TensorFlow reads these weights from a table of 1,024 steps.
    if (interpolation == Interpolation::bicubic && !antialias) centre = std::nearbyint(centre * 1024) / 1024;
    const int64_t first = std::max<int64_t>(0, static_cast<int64_t>(centre) - reach);
    const int64_t last = std::min(old_length, static_cast<int64_t>(centre) + reach + 1);
    const auto weight = [&](int64_t row) {
      const double distance = std::abs(static_cast<double>(row) - centre) / width;
      return distance < filter.radius ? filter.weight(distance) : 0;
    };
    double total = 0;
    for (int64_t row = first; row < last; ++row) total += weight(row);
    for (int64_t row = first; row < last; ++row)
      if (weight(row) != 0) resampling.add_term(row, static_cast<float>(weight(row) / total));
    resampling.end_entry();
  }
  return resampling;
}

// In float32, whose rounding decides in TensorFlow which pixel is taken where two are equally near.
Resampling nearest(int64_t old_length, int64_t length) {
  Resampling resampling(old_length, length, 1);
  const float scale = static_cast<float>(old_length) / static_cast<float>(length);
  for (int64_t entry = 0; entry < length; ++entry) {
    resampling.add_term(std::min(old_length - 1, static_cast<int64_t>((static_cast<float>(entry) + 0.5F) * scale)), 1);
    resampling.end_entry();
  }
  return resampling;
}

// Each new pixel is the mean of the stretch that it covers.
Resampling by_area(int64_t old_length, int64_t length) {
  element_count(std::array{old_length, length});  // Refuses what could overflow below.
  Resampling resampling(old_length, length, old_length / length + 2);
  for (int64_t entry = 0; entry < length; ++entry) {
    const int64_t begin = entry * old_length;  // In steps of 1 / length.
    const int64_t end = begin + old_length;
    for (int64_t row = begin / length; row * length < end; ++row) {
      const int64_t overlap = std::min(end, (row + 1) * length) - std::max(begin, row * length);
      resampling.add_term(row, static_cast<float>(overlap) / static_cast<float>(old_length));
    }
    resampling.end_entry();
  }
  return resampling;
}

}  // namespace

Expr resize(Expr a, int64_t axis, int64_t length, Interpolation interpolation, bool antialias) {
  axis = checked_axis(axis, a.shape());
  const int64_t old_length = a.shape()[axis];
  if (old_length == 0 || length < 1)
    throw InputError("axis {} of the shape {} cannot be resized to {}", axis, to_string(a.shape()), length);
  const bool blurs = interpolation == Interpolation::gaussian || interpolation == Interpolation::mitchellcubic;
  if (length == old_length && !blurs) return to_float(a);
  if (interpolation == Interpolation::nearest) return resample(a, axis, nearest(old_length, length));
  if (interpolation == Interpolation::area) return resample(a, axis, by_area(old_length, length));
  return resample(a, axis, filtered(old_length, length, interpolation, antialias));
}

}  // namespace tapdbg
