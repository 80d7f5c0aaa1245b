#include "tapdbg/kernels/convolution.h"

#include <algorithm>
#include <array>
#include <iterator>

namespace tapdbg {
namespace {

int64_t quotient_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Along one axis, evenly spaced pixels of the result that the same taps reach.
struct AxisPhase {
  int64_t first;
  int64_t count;
  int64_t step;
  int64_t start;       // The first one reads the pixels start + shift, for the shift of each tap,
  int64_t start_step;  // and the next one those this much further on.
  std::vector<int64_t> taps;
};

// An axis as one form sees it.
struct AxisPhases {
  AxisPhases(const WindowAxis& axis, bool transposed)
      : read(transposed ? axis.output : axis.input), written(transposed ? axis.input : axis.output) {
    // In the gradient, a tap reaches only the pixels of one remainder by the stride.
    const int64_t step = transposed ? axis.stride : 1;
    std::vector<std::vector<int64_t>> taps_by_remainder(std::min(step, written));
    for (int64_t tap = 0; tap < axis.taps; ++tap) {
      const int64_t remainder = (axis.pixel(0, tap) % step + step) % step;
      shifts.push_back(transposed ? (remainder - axis.pixel(0, tap)) / step : axis.pixel(0, tap));
      if (remainder < written) taps_by_remainder[remainder].push_back(tap);
    }
    for (int64_t remainder = 0; remainder < std::ssize(taps_by_remainder); ++remainder)
      add_phases(remainder, std::min(step, written), transposed || written == 1 ? 1 : axis.stride,
                 taps_by_remainder[remainder]);
  }

  void add_phases(int64_t first, int64_t step, int64_t start_step, const std::vector<int64_t>& candidates) {
    std::vector<int64_t> taps;
    for (int64_t pixel = first, start = 0; pixel < written; pixel += step, start += start_step) {
      taps.clear();
      std::ranges::copy_if(candidates, std::back_inserter(taps),
                           [&](int64_t tap) { return start + shifts[tap] >= 0 && start + shifts[tap] < read; });
      if (pixel == first || taps != phases.back().taps) phases.push_back({pixel, 0, step, start, start_step, taps});
      ++phases.back().count;
    }
  }

  int64_t read;  // Pixels.
  int64_t written;
  std::vector<int64_t> shifts;
  std::vector<AxisPhase> phases;
};

// Calls `visit(tap)` for those of a window, in row-major order.
template <typename Visit>
void for_each_tap(const Windows& windows, const std::array<const AxisPhase*, 3>& along, const Visit& visit) {
  for (const int64_t z : along[0]->taps)
    for (const int64_t y : along[1]->taps)
      for (const int64_t x : along[2]->taps) visit((z * windows.axes[1].taps + y) * windows.axes[2].taps + x);
}

PackedFactor kernel_as_factor(const Convolution& convolution, bool transposed) {
  const int64_t filters = convolution.filters;
  const int64_t taps = convolution.windows.taps();
  if (convolution.is_depthwise()) return {{nullptr, filters, 1}, taps, filters};
  const int64_t depth = convolution.group_channels();
  const int64_t width = convolution.group_filters();
  if (transposed) return {{nullptr, 1, filters}, width, depth, taps, depth * filters, convolution.groups, width};
  return {{nullptr, filters, 1}, taps * depth, width, 1, 0, convolution.groups, width};
}

// Pixels that lie a multiple of 64 floats apart share few sets of the cache, which hurts a sum that runs across them.
int64_t pitch_across_pixels(const Convolution& convolution) {
  const int64_t channels = convolution.windows.channels;
  const int64_t stride = convolution.windows.axes[2].stride;
  if (channels < 2 * kLineFloats || channels * stride % (4 * kLineFloats) != 0) return channels;
  return channels + (stride % 2 == 0 ? kLineFloats / 2 : kLineFloats);
}

}  // namespace

ImageProduct::ImageProduct(const Convolution& convolution, bool transposed)
    : kernel_(kernel_as_factor(convolution, transposed)),
      depthwise_(convolution.is_depthwise()),
      pixels_(transposed ? convolution.windows.samples * convolution.windows.pixels_per_sample()
                         : convolution.windows.count()),
      channels_(transposed ? convolution.windows.channels : convolution.filters),
      depth_(transposed ? convolution.group_filters() : convolution.group_channels()) {
  const Windows& windows = convolution.windows;
  const std::array axes{AxisPhases(windows.axes[0], transposed), AxisPhases(windows.axes[1], transposed),
                        AxisPhases(windows.axes[2], transposed)};
  const std::vector<int64_t> reads = strides_of(Shape{windows.samples, axes[0].read, axes[1].read, axes[2].read,
                                                      transposed ? convolution.filters : windows.channels});
  const std::vector<int64_t> writes =
      strides_of(Shape{windows.samples, axes[0].written, axes[1].written, axes[2].written, channels_});
  for (const int64_t z : axes[0].shifts)
    for (const int64_t y : axes[1].shifts)
      for (const int64_t x : axes[2].shifts)
        for (int64_t i = 0; i < depth_; ++i) offsets_.push_back(z * reads[1] + y * reads[2] + x * reads[3] + i);

  const auto add_phase = [&](const std::array<const AxisPhase*, 3>& along) {
    Phase& phase = phases_.emplace_back(Phase{{{windows.samples}, {reads[0]}}, {{windows.samples}, {writes[0]}}, {}});
    for (size_t i = 1; const AxisPhase* axis : along) {
      phase.starts.set_axis(i, axis->count, axis->start * reads[i], axis->start_step * reads[i]);
      phase.results.set_axis(i, axis->count, axis->first * writes[i], axis->step * writes[i]);
      ++i;
    }
    for_each_tap(windows, along, [&](int64_t tap) {
      if (phase.depths.empty() || phase.depths.back().last != tap * depth_) phase.depths.push_back({tap * depth_, 0});
      phase.depths.back().last = (tap + 1) * depth_;
    });
  };
  for (const AxisPhase& z : axes[0].phases)
    for (const AxisPhase& y : axes[1].phases)
      for (const AxisPhase& x : axes[2].phases) add_phase({&z, &y, &x});

  // As for a matrix product: columns are split only where every thread would otherwise read all of a large kernel.
  constexpr int64_t kLargeKernel = 64 * 1024;
  by_columns_ = kernel_.columns > pixels_ && kernel_.size() > kLargeKernel;
}

void ImageProduct::run(const Kernels& kernels, const float* images, const float* packed_kernel, float* out,
                       int64_t first, int64_t last, Prefetcher* prefetcher) const {
  // A block's pixels stay in cache while the kernel passes them. It is read again for each, so they come in hundreds.
  constexpr int64_t kMostPixels = 1024;
  constexpr int64_t kFloatsAtOnce = 48 * 1024;
  const int64_t most = std::clamp<int64_t>(kFloatsAtOnce / (depthwise_ ? channels_ : kernel_.groups * depth_),
                                           depthwise_ ? 96 : 408, kMostPixels);
  const int64_t column = by_columns_ ? first : 0;
  std::array<int64_t, kMostPixels> starts;
  std::array<int64_t, kMostPixels> results;
  std::array<GatheredProduct::RowSet, kMostPixels> sets;
  for (int64_t pixel = by_columns_ ? 0 : first, end = by_columns_ ? pixels_ : last; pixel < end;) {
    const int64_t next = pixel + quotient_up(end - pixel, quotient_up(end - pixel, most));
    size_t set_count = 0;
    int64_t filled = 0;
    for (const Phase& phase : phases_) {
      const int64_t skipped = phase.results.count_below(pixel * channels_);
      const int64_t rows = phase.results.count_below(next * channels_) - skipped;
      if (rows == 0) continue;
      phase.starts.locate(skipped, std::span(starts).subspan(filled, rows));
      phase.results.locate(skipped, std::span(results).subspan(filled, rows));
      sets.at(set_count++) = {rows, phase.depths};
      filled += rows;
    }
    for (int64_t group = 0; group < kernel_.groups; ++group) {
      kernels.multiply_gathered({.a = images + group * depth_ + (depthwise_ ? column : 0),
                                 .rows = starts.data(),
                                 .sets = std::span(sets).first(set_count),
                                 .offsets = offsets_,
                                 .b = {packed_kernel + kernel_.offset(group, column)},
                                 .packed_stride = kernel_.stride(),
                                 .out = out + group * kernel_.columns + column,
                                 .out_rows = results.data(),
                                 .columns = by_columns_ ? last - first : kernel_.columns,
                                 .depthwise = depthwise_,
                                 .prefetcher = prefetcher});
    }
    pixel = next;
  }
}

KernelProduct::KernelProduct(const Convolution& convolution)
    : convolution_(convolution),
      patches_(convolution.windows, convolution.group_channels(), pitch_across_pixels(convolution)),
      windows_(convolution.windows.count()) {
  // These three numbers are part of the order of the sums.
  constexpr int64_t kMostParts = 64;
  constexpr int64_t kFewestWindows = 1024;
  constexpr int64_t kMostFloats = 256 * 1024;
  while (parts_ < kMostParts && 2 * parts_ * kFewestWindows <= windows_ &&
         2 * parts_ * convolution.kernel_rows() * convolution.filters <= kMostFloats)
    parts_ *= 2;
  for (int64_t row = 0; row < convolution.kernel_rows(); ++row) kernel_rows_.push_back(row * convolution.filters);
}

void KernelProduct::run(const Kernels& kernels, const float* images, const float* upstream, float* out, int64_t first,
                        int64_t last, Prefetcher* prefetcher) const {
  const int64_t rows = convolution_.kernel_rows();
  const int64_t filters = convolution_.filters;
  if (windows_ == 0) std::fill(out + first * filters, out + last * filters, 0.0F);
  for (int64_t part = first / rows; part * rows < last; ++part) {
    const int64_t begin = std::max<int64_t>(0, first - part * rows);
    const int64_t end = std::min(rows, last - part * rows);
    run_part(kernels, images, upstream, part, {begin, end}, out + part * rows * filters, prefetcher);
  }
}

// The patches are transposed: their elements are the rows of the product, and their starts its offsets.
void KernelProduct::run_part(const Kernels& kernels, const float* images, const float* upstream, int64_t part,
                             Interval rows, float* out, Prefetcher* prefetcher) const {
  const int64_t filters = convolution_.filters;
  Interval depth{};
  const GatheredProduct::RowSet all{rows.last - rows.first, {&depth, 1}};
  GatheredProduct product{.rows = &patches_.offsets()[rows.first],
                          .sets = {&all, 1},
                          .out_rows = &kernel_rows_[rows.first],
                          .prefetcher = prefetcher};
  product.depthwise = convolution_.is_depthwise();
  product.columns = product.depthwise ? filters : convolution_.group_filters();
  std::array<int64_t, kWindowsPerChain> starts;
  PatchReader reader(patches_, images);
  const int64_t end = (part + 1) * windows_ / parts_;
  for (int64_t window = part * windows_ / parts_; window < end; window += kWindowsPerChain) {
    const std::span windows = std::span(starts).first(std::min(kWindowsPerChain, end - window));
    const float* band = reader.read(window, windows);
    product.offsets = windows;
    depth.last = std::ssize(windows);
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
