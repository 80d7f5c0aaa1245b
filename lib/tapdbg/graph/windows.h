#pragma once

#include <string>

#include "tapdbg/graph/images.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/kernels/windows.h"

// What the operations of images.h share.
namespace tapdbg {

// The windows of a size that slide over images of a shape.
Windows windows_over(const Shape& images, const Shape& window, const Sliding& sliding);
// The windows of the convolution whose input gradient takes images of this shape, and gives `filters` channels.
Windows windows_transposed(const Shape& images, const Shape& window, const Sliding& sliding,
                           const Shape& output_padding, int64_t filters);

// Images of `rank` axes, with a pixel for each window or for each pixel under them.
Shape shape_of_windows(const Windows& windows, int64_t rank, int64_t channels);
Shape shape_of_pixels(const Windows& windows, int64_t rank);

Attributes attributes_of(const Windows& windows);
std::string describe_windows(const Windows& windows);

}  // namespace tapdbg
