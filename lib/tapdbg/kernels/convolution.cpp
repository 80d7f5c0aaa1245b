#include "tapdbg/kernels/convolution.h"

#include <algorithm>
#include <array>
#include <utility>

namespace tapdbg {
namespace {

constexpr int64_t kMostPatchesAtOnce = 1020;

int64_t quotient_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

Patches patches_of_input(const Convolution& convolution, int64_t pitch) {
  const Windows& windows = convolution.windows;
  std::array<PatchAxis, 3> axes;
  for (size_t i = 0; i < axes.size(); ++i) {
    const WindowAxis& axis = windows.axes[i];
    axes[i] = {axis.input, axis.output, axis.output > 1 ? axis.stride : 1, {}};
    for (int64_t tap = 0; tap < axis.taps; ++tap) axes[i].shifts.push_back(axis.pixel(0, tap));
  }
  return {windows.samples, axes, windows.channels, convolution.group_channels(), pitch};
}

// Along one axis, the pixels `first`, `first + stride` and so on, and the taps that lie on them.
struct AxisPhase {
  int64_t first = 0;
  PatchAxis windows;
  std::vector<int64_t> taps;
};

std::vector<AxisPhase> phases_along(const WindowAxis& axis) {
  std::vector<AxisPhase> phases;
  for (int64_t first = 0; first < std::min(axis.stride, axis.input); ++first)
    phases.push_back({first, {axis.output, quotient_up(axis.input - first, axis.stride), 1, {}}, {}});
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    const int64_t first = (axis.pixel(0, tap) % axis.stride + axis.stride) % axis.stride;
    if (first >= axis.input) continue;
    phases[first].windows.shifts.push_back((first - axis.pixel(0, tap)) / axis.stride);
    phases[first].taps.push_back(tap);
  }
  return phases;
}

// Pixels that lie a multiple of this apart share few sets of the cache, which hurts a sum that runs across them.
int64_t pitch_across_pixels(const Convolution& convolution) {
  const int64_t channels = convolution.windows.channels;
  return channels % (8 * kLineFloats) == 0 && !convolution.is_depthwise() ? channels + kLineFloats : channels;
}

}  // namespace

ImageProduct ImageProduct::forward(const Convolution& convolution) {
  const Windows& windows = convolution.windows;
  Phase all{patches_of_input(convolution, windows.channels),
            {0},
            {{1, 1, 1, windows.count()}, {0, 0, 0, convolution.filters}}};
  return {convolution, false, {std::move(all)}};
}

ImageProduct ImageProduct::input_gradient(const Convolution& convolution) {
  const Windows& windows = convolution.windows;
  const WindowAxis& depth = windows.axes[0];
  const WindowAxis& height = windows.axes[1];
  const WindowAxis& width = windows.axes[2];
  const int64_t line = width.input * windows.channels;
  const int64_t plane = height.input * line;
  const auto step = [](const WindowAxis& axis) { return std::min(axis.stride, axis.input); };
  const auto phase_of = [&](const AxisPhase& z, const AxisPhase& y, const AxisPhase& x) {
    Phase phase{{windows.samples,
                 {z.windows, y.windows, x.windows},
                 convolution.filters,
                 convolution.group_filters(),
                 convolution.filters},
                {},
                {{windows.samples, z.windows.patches, y.windows.patches, x.windows.patches},
                 {depth.input * plane, step(depth) * plane, step(height) * line, step(width) * windows.channels},
                 z.first * plane + y.first * line + x.first * windows.channels}};
    for (const int64_t i : z.taps)
      for (const int64_t j : y.taps)
        for (const int64_t k : x.taps)
          phase.kernel_runs.push_back(((i * height.taps + j) * width.taps + k) * convolution.group_channels() *
                                      convolution.filters);
    return phase;
  };
  const std::array along{phases_along(depth), phases_along(height), phases_along(width)};
  std::vector<Phase> phases;
  for (const AxisPhase& z : along[0])
    for (const AxisPhase& y : along[1])
      for (const AxisPhase& x : along[2]) phases.push_back(phase_of(z, y, x));
  return {convolution, true, std::move(phases)};
}

ImageProduct::ImageProduct(const Convolution& convolution, bool transposed, std::vector<Phase> phases)
    : phases_(std::move(phases)),
      depthwise_(convolution.is_depthwise()),
      groups_(depthwise_ ? 1 : convolution.groups),
      depth_(transposed ? convolution.group_filters() : convolution.group_channels()),
      columns_((transposed ? convolution.windows.channels : convolution.filters) / groups_),
      kernel_layout_(transposed && !depthwise_ ? Matrix{nullptr, 1, convolution.filters}
                                               : Matrix{nullptr, convolution.filters, 1}),
      group_stride_(convolution.group_filters()) {
  for (const Phase& phase : phases_) rows_ = std::max(rows_, phase.patches.count());
  // As for a matrix product: columns are split only where every thread would otherwise pack all of a large kernel.
  constexpr int64_t kLargeKernel = 64 * 1024;
  by_columns_ = columns_ > rows_ && convolution.kernel_rows() * convolution.filters > kLargeKernel;
}

void ImageProduct::run(const Kernels& kernels, const float* images, const float* kernel, float* out, int64_t first,
                       int64_t last) const {
  // The kernel is packed again for each block of patches, so even those of many channels come in hundreds.
  constexpr int64_t kFloatsAtOnce = 48 * 1024;
  const int64_t most = std::clamp<int64_t>(kFloatsAtOnce / (groups_ * (depthwise_ ? columns_ : depth_)),
                                           depthwise_ ? 96 : 408, kMostPatchesAtOnce);
  const int64_t column = by_columns_ ? first : 0;
  std::array<int64_t, kMostPatchesAtOnce> starts;
  std::array<int64_t, kMostPatchesAtOnce> results;
  for (const Phase& phase : phases_) {
    const int64_t count = phase.patches.count();
    const int64_t end = by_columns_ ? count : std::min(count, last);
    PatchReader reader(phase.patches, images);
    for (int64_t row = by_columns_ ? 0 : first, rows = 0; row < end; row += rows) {
      const int64_t even_share = quotient_up(end - row, quotient_up(end - row, most));
      rows = std::min(end - row, quotient_up(even_share, 6) * 6);
      const float* band = reader.read(row, std::span(starts).first(rows));
      phase.results.locate(row, std::span(results).first(rows));
      for (int64_t group = 0; group < groups_; ++group) {
        Matrix b = kernel_layout_;
        b.data = kernel + group * group_stride_;
        kernels.multiply_gathered({.a = band + group * depth_ + (depthwise_ ? column : 0),
                                   .rows = std::span(starts).first(rows),
                                   .offsets = phase.patches.offsets(),
                                   .b = b.from(0, column),
                                   .b_runs = phase.kernel_runs,
                                   .out = out + group * columns_ + column,
                                   .out_rows = results.data(),
                                   .columns = by_columns_ ? last - first : columns_,
                                   .depthwise = depthwise_});
      }
    }
  }
}

KernelProduct::KernelProduct(const Convolution& convolution)
    : convolution_(convolution),
      patches_(patches_of_input(convolution, pitch_across_pixels(convolution))),
      chains_(quotient_up(convolution.windows.count(), kWindowsPerChain)) {
  // These three numbers are part of the order of the sums.
  constexpr int64_t kMostParts = 32;
  constexpr int64_t kFewestChains = 4;
  constexpr int64_t kMostFloats = 256 * 1024;
  while (parts_ < kMostParts && 2 * parts_ * kFewestChains <= chains_ &&
         2 * parts_ * convolution.kernel_rows() * convolution.filters <= kMostFloats)
    parts_ *= 2;
  for (int64_t row = 0; row < convolution.kernel_rows(); ++row) kernel_rows_.push_back(row * convolution.filters);
}

void KernelProduct::run(const Kernels& kernels, const float* images, const float* upstream, float* out, int64_t first,
                        int64_t last) const {
  const int64_t rows = convolution_.kernel_rows();
  const int64_t filters = convolution_.filters;
  if (chains_ == 0) std::fill(out + first * filters, out + last * filters, 0.0F);
  for (int64_t part = first / rows; part * rows < last; ++part) {
    const int64_t begin = std::max<int64_t>(0, first - part * rows);
    const int64_t end = std::min(rows, last - part * rows);
    run_part(kernels, images, upstream, part,
             {.rows = patches_.offsets().subspan(begin, end - begin),
              .out = out + part * rows * filters,
              .out_rows = kernel_rows_.data() + begin});
  }
}

// The patches are transposed: their elements are the rows of the product, and their starts its offsets.
void KernelProduct::run_part(const Kernels& kernels, const float* images, const float* upstream, int64_t part,
                             GatheredProduct product) const {
  static constexpr std::array<int64_t, 1> kOneRun{0};
  const int64_t filters = convolution_.filters;
  float* const out = product.out;
  product.b_runs = kOneRun;
  product.depthwise = convolution_.is_depthwise();
  product.columns = product.depthwise ? filters : convolution_.group_filters();
  std::array<int64_t, kWindowsPerChain> starts;
  PatchReader reader(patches_, images);
  for (int64_t chain = part * chains_ / parts_; chain < (part + 1) * chains_ / parts_; ++chain) {
    const int64_t window = chain * kWindowsPerChain;
    const std::span windows = std::span(starts).first(std::min(kWindowsPerChain, patches_.count() - window));
    const float* band = reader.read(window, windows);
    product.offsets = windows;
    for (int64_t group = 0; group * product.columns < filters; ++group) {
      product.a = band + group * convolution_.group_channels();
      product.b = {upstream + window * filters + group * product.columns, filters, 1};
      product.out = out + group * product.columns;
      kernels.multiply_gathered(product);
    }
    product.adds = true;
  }
}

}  // namespace tapdbg
