#pragma once

#include <cstdint>

#include "tapdbg/graph/graph.h"

// Operations on images of the shape [samples, one to three axes of space, channels], as Keras defines them. A mismatch
// of shapes is an InputError that has both.
namespace tapdbg {

enum class Padding : uint8_t { valid, same, causal };

// How a window slides. Each list has one number for each axis of space; an empty one means ones.
struct Sliding {
  Shape strides;
  Shape dilation;
  Padding padding = Padding::valid;
  Shape margins;  // With "valid": the pixels of padding on each side, under half of a window. Empty means zeros.
};

// The kernel is [window..., channels of a group, filters].
Expr convolve(Expr images, Expr kernel, const Sliding& sliding);
// The kernel is [window..., channels, multiplier].
Expr convolve_depthwise(Expr images, Expr kernel, const Sliding& sliding);
// The kernel is [window..., filters, channels]. Without `output_padding`, the result is as large as can be.
Expr convolve_transposed(Expr images, Expr kernel, const Sliding& sliding, const Shape& output_padding = {});

// Padding counts for nothing in either. The gradient of a maximum goes to the first of equals.
Expr max_pool(Expr images, const Shape& window, const Sliding& sliding);
Expr average_pool(Expr images, const Shape& window, const Sliding& sliding);
// Windows of the size that gives `size` results along each axis. They may overlap by a pixel.
Expr adaptive_max_pool(Expr images, const Shape& size);
Expr adaptive_average_pool(Expr images, const Shape& size);

// Each window's pixels, side by side along the last axis.
Expr extract_patches(Expr images, const Shape& window, const Sliding& sliding);
// The reverse: [samples, windows, taps, channels] are added up where they lie in images of a shape.
Expr add_up_patches(Expr patches, const Shape& images, const Shape& window, const Sliding& sliding);

enum class Interpolation : uint8_t { nearest, bilinear, bicubic, lanczos3, lanczos5, gaussian, mitchellcubic, area };
// Gives one axis another length. Pixels are measured from their centres, as in TensorFlow.
Expr resize(Expr a, int64_t axis, int64_t length, Interpolation interpolation, bool antialias = false);

}  // namespace tapdbg
