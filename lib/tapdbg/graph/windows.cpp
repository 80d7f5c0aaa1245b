#include "tapdbg/graph/windows.h"

#include <algorithm>

#include "tapdbg/base/error.h"

namespace tapdbg {
namespace {

constexpr int64_t kLargestWindowOption = int64_t{1} << 24;

int64_t extent_of(const WindowAxis& axis) { return (axis.taps - 1) * axis.dilation + 1; }

// One number for each axis of space, each at least `least`.
Shape per_axis(std::string_view name, Shape numbers, const Shape& images, int64_t least = 1) {
  if (numbers.empty()) numbers.resize(images.size() - 2, least);
  if (numbers.size() != images.size() - 2)
    throw InputError("the {} {} does not fit images of the shape {}; expected {} numbers, one for each axis of space",
                     name, to_string(numbers), to_string(images), images.size() - 2);
  if (std::ranges::min(numbers) < least || std::ranges::max(numbers) > kLargestWindowOption)
    throw InputError("found the {} {}, expected numbers from {} to {}", name, to_string(numbers), least,
                     kLargestWindowOption);
  return numbers;
}

// All but the number of windows, and a padding that has a name.
Windows unplaced_windows(const Shape& images, const Shape& window, const Sliding& sliding) {
  if (window.empty() || window.size() > 3 || images.size() != window.size() + 2)
    throw InputError(
        "a window of the size {} does not fit the shape {}; images have an axis of samples, one of "
        "channels, and one for each of the window's one to three",
        to_string(window), to_string(images));
  if (std::ranges::count(images.begin() + 1, images.end(), 0) > 0)
    throw InputError("images of the shape {} are empty", to_string(images));
  const Shape sizes = per_axis("window", window, images);
  const Shape strides = per_axis("stride", sliding.strides, images);
  const Shape dilation = per_axis("dilation", sliding.dilation, images);
  const Shape margins = per_axis("padding", sliding.margins, images, 0);
  element_count(sizes);  // Refuses too many taps.
  Windows windows{.samples = images[0], .channels = images.back()};
  for (size_t i = 0; i < sizes.size(); ++i) {
    WindowAxis& axis = windows.axes.at(3 - sizes.size() + i);
    axis = {.input = images[i + 1], .taps = sizes[i], .stride = strides[i], .dilation = dilation[i]};
    axis.padding = margins[i];
    if (2 * axis.padding >= extent_of(axis))
      throw InputError("the padding {} must be under half of the window {}; for more, use pad()", to_string(margins),
                       to_string(window));
  }
  return windows;
}

// Where the padding is odd, the larger half goes after.
int64_t same_padding(const WindowAxis& axis) {
  return std::max<int64_t>(0, (axis.output - 1) * axis.stride + extent_of(axis) - axis.input) / 2;
}

Shape last_axes(const Windows& windows, int64_t rank, int64_t WindowAxis::*member) {
  Shape sizes;
  for (int64_t i = 3 - rank; i < 3; ++i) sizes.push_back(windows.axes.at(i).*member);
  return sizes;
}

Shape as_images(const Windows& windows, Shape space, int64_t channels) {
  space.insert(space.begin(), windows.samples);
  space.push_back(channels);
  return space;
}

}  // namespace

Windows windows_over(const Shape& images, const Shape& window, const Sliding& sliding) {
  Windows windows = unplaced_windows(images, window, sliding);
  for (WindowAxis& axis : windows.axes) {
    const bool is_padded = sliding.padding != Padding::valid;
    const int64_t pixels = axis.input + 2 * axis.padding;
    if (!is_padded && extent_of(axis) > pixels)
      throw InputError(
          "a window of the size {}{} is larger than the {} pixels of images of the shape {}; use a "
          "smaller window, or the padding \"same\"",
          to_string(window), axis.dilation > 1 ? " with the dilation " + to_string(sliding.dilation) : "",
          to_string(last_axes(windows, std::ssize(window), &WindowAxis::input)), to_string(images));
    axis.output = (pixels - (is_padded ? 1 : extent_of(axis))) / axis.stride + 1;
    if (is_padded) axis.padding = sliding.padding == Padding::causal ? extent_of(axis) - 1 : same_padding(axis);
  }
  return windows;
}

Windows windows_transposed(const Shape& images, const Shape& window, const Sliding& sliding,
                           const Shape& output_padding, int64_t filters) {
  Windows windows = unplaced_windows(images, window, sliding);
  windows.channels = filters;
  const Shape extras = per_axis("output padding", output_padding, images, 0);
  for (size_t i = 0; i < extras.size(); ++i) {
    WindowAxis& axis = windows.axes.at(3 - extras.size() + i);
    if (extras[i] >= axis.stride)
      throw InputError("the output padding {} must be less than the strides {}", to_string(output_padding),
                       to_string(last_axes(windows, std::ssize(window), &WindowAxis::stride)));
    const bool is_padded = sliding.padding != Padding::valid;
    const int64_t extent = extent_of(axis);
    const int64_t largest = is_padded ? axis.stride : std::max(extent, axis.stride);
    const int64_t last = output_padding.empty() ? largest : (is_padded ? extent % 2 : extent) + extras[i];
    axis.output = axis.input;
    axis.input = (axis.output - 1) * axis.stride + last - 2 * axis.padding;
    if (is_padded) axis.padding = same_padding(axis);
  }
  if (element_count(last_axes(windows, 3, &WindowAxis::input)) == 0)
    throw InputError("images of the shape {} leave no pixels with the window {} and the output padding {}",
                     to_string(images), to_string(window), to_string(output_padding));
  return windows;
}

Shape shape_of_windows(const Windows& windows, int64_t rank, int64_t channels) {
  return as_images(windows, last_axes(windows, rank - 2, &WindowAxis::output), channels);
}

Shape shape_of_pixels(const Windows& windows, int64_t rank) {
  return as_images(windows, last_axes(windows, rank - 2, &WindowAxis::input), windows.channels);
}

Attributes attributes_of(const Windows& windows) {
  Attributes numbers;
  for (const WindowAxis& axis : windows.axes)
    numbers.insert(numbers.end(), {axis.taps, axis.stride, axis.dilation, axis.padding});
  return numbers;
}

std::string describe_windows(const Windows& windows) {
  int64_t rank = 3;
  while (rank > 1 && windows.axes.at(3 - rank).input == 1 && windows.axes.at(3 - rank).taps == 1) --rank;
  const auto list = [&](int64_t WindowAxis::*member) { return to_string(last_axes(windows, rank, member)); };
  return fmt::format("window={} strides={} dilation={} padding={}", list(&WindowAxis::taps), list(&WindowAxis::stride),
                     list(&WindowAxis::dilation), list(&WindowAxis::padding));
}

}  // namespace tapdbg
