#include <algorithm>
#include <array>
#include <cmath>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/graph/resampling.h"
#include "tapdbg/graph/windows.h"

namespace tapdbg {
namespace {

// The pixel of a window where a channel of `keys` is largest, as the kernels choose it.
int64_t element_of_maximum(const Windows& windows, const TensorView& keys, int64_t window, int64_t channel) {
  int64_t best = -1;
  for (int64_t tap = 0; tap < windows.taps(); ++tap) {
    const int64_t element = windows.pixel(window, tap) * windows.channels + channel;
    if (element < 0 || (best >= 0 && std::isnan(keys.at(best)))) continue;
    if (best < 0 || !(keys.at(element) <= keys.at(best))) best = element;
  }
  return best;
}

// Moves values between each window and the pixel where its first input, the keys, is largest. Picking them from there
// and adding them to there are each other's gradients. Max pooling picks the keys themselves.
class AtMaxima : public Op {
 public:
  AtMaxima(const Windows& windows, bool picks) : windows_(windows), picks_(picks) {}

  std::string describe() const override {
    return fmt::format("{} {}", picks_ ? "max_pool" : "max_unpool", describe_windows(windows_));
  }
  Attributes attributes() const override {
    Attributes numbers = attributes_of(windows_);
    numbers.push_back(picks_ ? 1 : 0);
    return numbers;
  }
  Family family() const override { return Family::sum; }
  void run(const Operands& operands) const override {
    const Kernels& kernels = active_kernels();
    (picks_ ? kernels.pick_at_maxima : kernels.add_at_maxima)(windows_, operands.in(0), operands.in(1), operands.out(),
                                                              operands.first, operands.last);
  }
  Partition partition() const override {
    return {windows_.samples, 1, windows_.count() * std::min<int64_t>(windows_.taps(), 1024) * windows_.channels / 2};
  }
  Rows rows() const override { return {windows_.samples}; }
  bool passes_gradient(size_t input) const override { return input == 1; }
  Expr gradient(Expr node, Expr upstream, size_t) const override {
    return node.graph().add(std::make_shared<AtMaxima>(windows_, !picks_), {node->inputs[0], upstream},
                            node->inputs[1].shape());
  }
  std::vector<int64_t> sources(Expr node, int64_t element, size_t input, const Values& values) const override {
    if (input == 0) return {};
    const TensorView keys = values(node->inputs[0]);
    const int64_t place = element / windows_.channels;
    const int64_t channel = element % windows_.channels;
    if (picks_) return {element_of_maximum(windows_, keys, place, channel)};
    std::vector<int64_t> found;
    for (int64_t tap = windows_.taps(); tap-- > 0;) {
      const int64_t window = windows_.window(place, tap);
      if (window >= 0 && element_of_maximum(windows_, keys, window, channel) == element)
        found.push_back(window * windows_.channels + channel);
    }
    return found;
  }

 private:
  Windows windows_;
  bool picks_;
};

Expr sum_of_windows(Expr images, Shape window, const Sliding& sliding) {
  window.insert(window.end(), {images.shape().back(), 1});
  return convolve_depthwise(images, full(images.graph(), window, 1), sliding);
}

// The windows of adaptive pooling along one axis.
struct AdaptiveWindows {
  AdaptiveWindows(Expr images, int64_t axis, const Shape& size) : pixels(images.shape()[axis]), count(size[axis - 1]) {
    if (count < 1 || element_count(std::array{pixels, count}) == 0)
      throw InputError("images of the shape {} cannot be pooled to the size {}", to_string(images.shape()),
                       to_string(size));
  }

  int64_t begin(int64_t window) const { return window * pixels / count; }
  int64_t end(int64_t window) const { return ((window + 1) * pixels + count - 1) / count; }
  int64_t longest() const { return pixels % count == 0 ? pixels / count : pixels / count + 2; }

  int64_t pixels;
  int64_t count;
};

// Takes a sample's pixels to the taps of its windows.
Resampling pixels_to_taps(const Windows& windows) {
  const int64_t length = element_count(std::array{windows.per_sample(), windows.taps()});
  Resampling resampling(windows.pixels_per_sample(), length, 1);
  for (int64_t entry = 0; entry < length; ++entry) {
    const int64_t pixel = windows.pixel(entry / windows.taps(), entry % windows.taps());
    if (pixel >= 0) resampling.add_term(pixel, 1);
    resampling.end_entry();
  }
  return resampling;
}

}  // namespace

Expr max_pool(Expr images, const Shape& window, const Sliding& sliding) {
  const Windows windows = windows_over(images.shape(), window, sliding);
  images = to_float(images);
  return images.graph().add(std::make_shared<AtMaxima>(windows, true), {images, images},
                            shape_of_windows(windows, images.rank(), windows.channels));
}

Expr average_pool(Expr images, const Shape& window, const Sliding& sliding) {
  const Windows windows = windows_over(images.shape(), window, sliding);
  const Expr sums = sum_of_windows(images, window, sliding);
  if (sliding.padding == Padding::valid && sliding.margins.empty()) return sums / static_cast<double>(windows.taps());
  Shape one_plane = images.shape();
  one_plane.front() = one_plane.back() = 1;
  return sums / sum_of_windows(full(images.graph(), one_plane, 1), window, sliding);
}

// The last axis goes first, so that the first of equals in row-major order wins.
Expr adaptive_max_pool(Expr images, const Shape& size) {
  for (int64_t axis = images.rank() - 2; axis > 0; --axis) {
    const AdaptiveWindows windows(images, axis, size);
    Shape window(size.size(), 1);
    const int64_t taps = window[axis - 1] = windows.longest();
    if (windows.pixels % windows.count !=
        0) {  // The windows are laid side by side. A short one repeats its last pixel.
      Resampling spread(windows.pixels, windows.count * taps, 1);
      for (int64_t entry = 0; entry < windows.count * taps; ++entry) {
        spread.add_term(std::min(windows.begin(entry / taps) + entry % taps, windows.end(entry / taps) - 1), 1);
        spread.end_entry();
      }
      images = resample(images, axis, std::move(spread));
    }
    images = max_pool(images, window, {window});
  }
  return images;
}

Expr adaptive_average_pool(Expr images, const Shape& size) {
  for (int64_t axis = images.rank() - 2; axis > 0; --axis) {
    const AdaptiveWindows windows(images, axis, size);
    Resampling means(windows.pixels, windows.count, windows.longest());
    for (int64_t window = 0; window < windows.count; ++window) {
      for (int64_t pixel = windows.begin(window); pixel < windows.end(window); ++pixel)
        means.add_term(pixel, 1 / static_cast<float>(windows.end(window) - windows.begin(window)));
      means.end_entry();
    }
    images = resample(images, axis, std::move(means));
  }
  return images;
}

Expr extract_patches(Expr images, const Shape& window, const Sliding& sliding) {
  const Windows windows = windows_over(images.shape(), window, sliding);
  const Expr pixels = reshape(images, {windows.samples, windows.pixels_per_sample(), windows.channels});
  return reshape(resample(pixels, 1, pixels_to_taps(windows)),
                 shape_of_windows(windows, images.rank(), windows.taps() * windows.channels));
}

Expr add_up_patches(Expr patches, const Shape& images, const Shape& window, const Sliding& sliding) {
  const Windows windows = windows_over(images, window, sliding);
  if (patches.shape() != Shape{windows.samples, windows.per_sample(), windows.taps(), windows.channels})
    throw InputError("images of the shape {} have {} windows of the size {}, but the patches have the shape {}",
                     to_string(images), windows.per_sample(), to_string(window), to_string(patches.shape()));
  const Expr taps = reshape(patches, {windows.samples, windows.per_sample() * windows.taps(), windows.channels});
  return reshape(resample(taps, 1, pixels_to_taps(windows).transposed()), images);
}

}  // namespace tapdbg
