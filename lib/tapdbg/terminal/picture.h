#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/base/tensor.h"

namespace tapdbg {

// How large a picture may be, in pixels.
struct PictureRoom {
  int width = 0;
  int height = 0;
  int least_side = 1;       // A tile whose longer side is shorter than this is magnified.
  int gap = 1;              // Between tiles.
  int most_side = 1 << 16;  // The height of a tile that is one of several, and half its width.
};

// A tensor as a grid of tiles on one scale of colours: images, feature maps, attention, or one heat map.
struct Picture {
  using Color = std::array<uint8_t, 4>;  // Red, green, blue and opacity. What lies between tiles is transparent.
  static constexpr Color kNotFinite{255, 0, 0, 255};

  int width = 0;
  int height = 0;
  std::vector<Color> pixels;  // Row by row.
  std::vector<float> levels;  // For each pixel, from 0 at `min` to 1 at `max`; NaN if it is not finite.

  int columns = 0;                 // Of tiles.
  std::vector<std::string> tiles;  // The subscript of each that is drawn, as in "[0, :, :, 3]".
  int64_t all_tiles = 0;
  bool rgb = false;
  bool shrunk = false;  // A pixel is the mean of several elements.
  double min = 0;       // Of the finite elements that are drawn.
  double max = 0;

  // The colour of a level, unless the picture is `rgb`.
  Color color_of(double level) const;
  // "[0, :, :, 0] to [0, :, :, 7], 8 of 64 tiles".
  std::string caption() const;
};

// Whether a name or an expression is of an attention layer's scores, whose last two axes are queries and keys.
bool is_attention(std::string_view name);

// Whether a tensor is better seen than read: it has three axes or more, and two of them span tiles of some size.
bool is_picture(std::string_view name, std::span<const int64_t> shape);

// As many of the first tiles as there is room for. The tensor must have two axes or more, and some elements.
Picture draw_picture(std::string_view name, const TensorView& tensor, PictureRoom room);

std::string to_png(const Picture& picture);

}  // namespace tapdbg
