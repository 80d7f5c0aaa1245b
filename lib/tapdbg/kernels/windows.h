#pragma once

#include <array>
#include <cstdint>

namespace tapdbg {

// How windows slide along one axis of an image. A tap is one place within a window.
struct WindowAxis {
  int64_t input = 1;   // Pixels of the image.
  int64_t output = 1;  // Windows.
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;  // Before the first pixel.

  // The pixel under a tap of a window. It may lie outside the image.
  int64_t pixel(int64_t window, int64_t tap) const { return window * stride + tap * dilation - padding; }
  bool contains(int64_t position) const { return position >= 0 && position < input; }
  // The window whose tap lies on a pixel, or -1. It may be past the last one.
  int64_t window(int64_t position, int64_t tap) const {
    const int64_t distance = position - pixel(0, tap);
    return distance >= 0 && distance % stride == 0 ? distance / stride : -1;
  }
};

// Windows over images of the shape [samples, depth, height, width, channels]. An image with fewer axes has leading ones
// of size 1. Pixels and windows are numbered in row-major order through all samples, and taps within one window.
struct Windows {
  int64_t samples = 1;
  std::array<WindowAxis, 3> axes;
  int64_t channels = 1;

  int64_t pixels_per_sample() const { return axes[0].input * axes[1].input * axes[2].input; }
  int64_t per_sample() const { return axes[0].output * axes[1].output * axes[2].output; }
  int64_t count() const { return samples * per_sample(); }
  int64_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }

  // The pixel under a tap of a window, or -1 if that is padding.
  int64_t pixel(int64_t window, int64_t tap) const;
  // The window whose tap lies on a pixel, or -1 if there is none.
  int64_t window(int64_t pixel, int64_t tap) const;
};

// The kernel has the shape [taps, channels / groups, filters], and the result [windows, filters].
struct Convolution {
  Windows windows;
  int64_t filters = 1;
  int64_t groups = 1;

  int64_t group_channels() const { return windows.channels / groups; }
  int64_t group_filters() const { return filters / groups; }
  int64_t kernel_rows() const { return windows.taps() * group_channels(); }
  bool is_depthwise() const { return groups > 1 && groups == windows.channels && groups == filters; }
};

}  // namespace tapdbg
