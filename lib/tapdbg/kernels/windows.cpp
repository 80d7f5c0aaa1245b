#include "tapdbg/kernels/windows.h"

#include <cstddef>

namespace tapdbg {

int64_t Windows::pixel(int64_t window, int64_t tap) const {
  int64_t found = 0;
  int64_t stride = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    const WindowAxis& axis = axes[i];
    const int64_t position = axis.pixel(window % axis.output, tap % axis.taps);
    if (!axis.contains(position)) return -1;
    found += position * stride;
    stride *= axis.input;
    window /= axis.output;
    tap /= axis.taps;
  }
  return found + window * stride;
}

int64_t Windows::window(int64_t pixel, int64_t tap) const {
  int64_t found = 0;
  int64_t stride = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    const WindowAxis& axis = axes[i];
    const int64_t position = axis.window(pixel % axis.input, tap % axis.taps);
    if (position < 0 || position >= axis.output) return -1;
    found += position * stride;
    stride *= axis.output;
    pixel /= axis.input;
    tap /= axis.taps;
  }
  return found + pixel * stride;
}

}  // namespace tapdbg
