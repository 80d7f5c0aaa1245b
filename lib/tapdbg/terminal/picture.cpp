#include "tapdbg/terminal/picture.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "tapdbg/base/text.h"
#include "tapdbg/formats/png.h"

namespace tapdbg {
namespace {

// The axes that lie within a tile. Each position along the others has a tile of its own.
struct TileAxes {
  size_t down = 0;
  size_t across = 1;
  std::optional<size_t> color;
};

// A stream or an expression has only a shape and a name to go by. The caption says what came of the guess.
TileAxes tile_axes(std::string_view name, std::span<const int64_t> shape) {
  const size_t last = shape.size() - 1;
  const auto color_if_three = [&](size_t axis) { return shape[axis] == 3 ? std::optional(axis) : std::nullopt; };
  if (shape.size() == 2 || is_attention(name)) return {last - 1, last};
  if (shape.size() == 4 && name.find("kernel") != std::string_view::npos) return {0, 1, color_if_three(2)};
  const int64_t channels = shape[last];
  const int64_t width = shape[last - 1];
  const int64_t height = shape[last - 2];
  const bool channels_last = shape.size() == 3
                                 ? channels == 1 || channels == 3 || (height == width && width != channels)
                                 : channels <= 4 || height == width || (width != channels && height > 3);
  if (channels_last) return {last - 2, last - 1, color_if_three(last)};
  return {last - 1, last, shape.size() == 4 ? color_if_three(1) : std::nullopt};
}

int64_t divided_up(int64_t count, int64_t divisor) { return (count + divisor - 1) / divisor; }

// One side of a tile. A cell covers `step` elements along it.
struct TileSide {
  TileSide(std::span<const int64_t> shape, size_t axis, int64_t elements_per_cell)
      : size(shape[axis]), step(elements_per_cell), cells(static_cast<int>(divided_up(size, step))) {
    for (const int64_t later : shape.subspan(axis + 1)) stride *= later;
  }

  int64_t size;
  int64_t step;
  int cells;
  int64_t stride = 1;
};

class Painter {
 public:
  Painter(const TensorView& tensor, TileAxes axes, PictureRoom room)
      : tensor_(tensor),
        axes_(axes),
        gap_(room.gap),
        down_(tensor.shape, axes.down, step_along(axes.down, room)),
        across_(tensor.shape, axes.across, step_along(axes.across, room)) {
    const int wanted = static_cast<int>(divided_up(room.least_side, std::max(down_.cells, across_.cells)));
    zoom_ = std::max(1, std::min({wanted, room.height / down_.cells, room.width / across_.cells}));
    for (size_t axis = 0; axis < tensor.shape.size(); ++axis)
      if (axis != axes.down && axis != axes.across && axis != axes.color) outer_axes_.push_back(axis);
    arrange(room);
  }

  Picture paint() && {
    std::vector<double> means;  // By tile, row, column and colour.
    const int count = static_cast<int>(std::min<int64_t>(picture_.all_tiles, picture_.columns * rows_));
    picture_.min = std::numeric_limits<double>::infinity();
    picture_.max = -picture_.min;
    for (int tile = 0; tile < count; ++tile) read_tile(tile, means);
    if (picture_.min > picture_.max) picture_.min = picture_.max = 0;

    picture_.pixels.resize(static_cast<size_t>(picture_.width) * picture_.height);
    picture_.levels.resize(picture_.pixels.size());
    std::span<const double> rest = means;
    for (int tile = 0; tile < count; ++tile) {
      const int top = tile / picture_.columns * (down_.cells * zoom_ + gap_);
      const int left = tile % picture_.columns * (across_.cells * zoom_ + gap_);
      for (int cell = 0; cell < down_.cells * across_.cells; ++cell, rest = rest.subspan(colors()))
        paint_cell(top + cell / across_.cells * zoom_, left + cell % across_.cells * zoom_, rest.first(colors()));
    }
    return std::move(picture_);
  }

 private:
  size_t colors() const { return axes_.color ? 3 : 1; }

  // An image keeps its proportions. A heat map, or a tile that is far from square, shrinks along each axis as needed.
  int64_t step_along(size_t axis, PictureRoom room) const {
    const auto [shorter, longer] = std::minmax(tensor_.shape[axes_.down], tensor_.shape[axes_.across]);
    if (tensor_.size > shorter * longer * static_cast<int64_t>(colors())) {
      room.height = std::min(room.height, room.most_side);
      room.width = std::min(room.width, 2 * room.most_side);
    }
    const int64_t down = divided_up(tensor_.shape[axes_.down], room.height);
    const int64_t across = divided_up(tensor_.shape[axes_.across], room.width);
    if (longer <= 2 * shorter) return std::max(down, across);
    return axis == axes_.down ? down : across;
  }

  void arrange(PictureRoom room) {
    const int tile_width = across_.cells * zoom_ + gap_;
    const int tile_height = down_.cells * zoom_ + gap_;
    picture_.all_tiles = 1;
    for (const size_t axis : outer_axes_) picture_.all_tiles *= tensor_.shape[axis];
    int64_t columns = std::min<int64_t>(picture_.all_tiles, (room.width + gap_) / tile_width);
    // Where a sample's channels fit in a row, each channel keeps to its columns.
    if (const int64_t channels = outer_axes_.empty() ? 1 : tensor_.shape[outer_axes_.back()]; channels <= columns)
      columns -= columns % channels;
    picture_.columns = static_cast<int>(columns);
    rows_ = static_cast<int>(
        std::min<int64_t>(divided_up(picture_.all_tiles, columns), (room.height + gap_) / tile_height));
    picture_.width = picture_.columns * tile_width - gap_;
    picture_.height = rows_ * tile_height - gap_;
    picture_.rgb = axes_.color.has_value();
    picture_.shrunk = down_.step > 1 || across_.step > 1;
  }

  void read_tile(int64_t tile, std::vector<double>& means) {
    std::vector<std::string> subscripts(tensor_.shape.size(), ":");
    int64_t first = 0;
    for (size_t i = outer_axes_.size(); i-- > 0;) {
      const TileSide outer(tensor_.shape, outer_axes_[i], tensor_.shape[outer_axes_[i]]);
      subscripts[outer_axes_[i]] = std::to_string(tile % outer.size);
      first += tile % outer.size * outer.stride;
      tile /= outer.size;
    }
    picture_.tiles.push_back("[" + join(subscripts) + "]");
    const int64_t color_stride = axes_.color ? TileSide(tensor_.shape, *axes_.color, 1).stride : 0;
    for (int64_t row = 0; row < down_.size; row += down_.step)
      for (int64_t column = 0; column < across_.size; column += across_.step)
        for (int64_t color = 0; color < static_cast<int64_t>(colors()); ++color)
          means.push_back(read_cell(first + color * color_stride, row, column));
  }

  // One element that is not finite makes the mean so too, and shows however far the tile is shrunk.
  double read_cell(int64_t first, int64_t top, int64_t left) {
    const int64_t bottom = std::min(top + down_.step, down_.size);
    const int64_t right = std::min(left + across_.step, across_.size);
    double sum = 0;
    for (int64_t row = top; row < bottom; ++row)
      for (int64_t column = left; column < right; ++column)
        sum += tensor_.at(first + row * down_.stride + column * across_.stride);
    const double mean = sum / static_cast<double>((bottom - top) * (right - left));
    if (std::isfinite(mean)) {
      picture_.min = std::min(picture_.min, mean);
      picture_.max = std::max(picture_.max, mean);
    }
    return mean;
  }

  void paint_cell(int top, int left, std::span<const double> values) {
    const double range = picture_.max - picture_.min;
    Picture::Color color{0, 0, 0, 255};
    double level = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      const double share = range > 0 ? (values[i] - picture_.min) / range : 0;
      level += std::isfinite(values[i]) ? share / static_cast<double>(values.size()) : NAN;
      if (std::isfinite(values[i])) color.at(i) = static_cast<uint8_t>(std::lround(255 * share));
    }
    if (!picture_.rgb || std::isnan(level)) color = picture_.color_of(level);
    for (int row = top; row < top + zoom_; ++row) {
      std::fill_n(&picture_.pixels[row * picture_.width + left], zoom_, color);
      std::fill_n(&picture_.levels[row * picture_.width + left], zoom_, static_cast<float>(level));
    }
  }

  const TensorView& tensor_;
  TileAxes axes_;
  int gap_;
  TileSide down_;
  TileSide across_;
  int zoom_ = 1;
  int rows_ = 0;  // Of tiles.
  std::vector<size_t> outer_axes_;
  Picture picture_;
};

}  // namespace

// Values of one sign go from dark violet to yellow. With both signs, zero is white, between blue and brown.
Picture::Color Picture::color_of(double level) const {
  using Ramp = std::array<std::array<double, 3>, 5>;
  constexpr Ramp kOneSign{{{68, 1, 84}, {59, 82, 139}, {33, 145, 140}, {94, 201, 98}, {253, 231, 37}}};
  constexpr Ramp kBothSigns{{{15, 60, 140}, {100, 165, 220}, {245, 245, 245}, {245, 175, 80}, {135, 70, 5}}};
  if (std::isnan(level)) return kNotFinite;
  const bool both_signs = min < 0 && max > 0;
  if (both_signs) level = 0.5 + std::lerp(min, max, level) / (2 * std::max(max, -min));
  const Ramp& ramp = both_signs ? kBothSigns : kOneSign;
  const double place = std::clamp(level, 0.0, 1.0) * (ramp.size() - 1);
  const size_t below = std::min(static_cast<size_t>(place), ramp.size() - 2);
  Color color{0, 0, 0, 255};
  for (size_t i = 0; i < 3; ++i)
    color.at(i) = static_cast<uint8_t>(
        std::lround(std::lerp(ramp[below][i], ramp[below + 1][i], place - static_cast<double>(below))));
  return color;
}

std::string Picture::caption() const {
  std::string text = tiles.size() > 1 ? tiles.front() + " to " + tiles.back() : tiles.front();
  if (std::ssize(tiles) < all_tiles) text += fmt::format(", {} of {} tiles", tiles.size(), all_tiles);
  return text + (rgb ? ", as RGB" : "") + (shrunk ? ", shrunk" : "");
}

bool is_attention(std::string_view name) { return name.find(".scores") != std::string_view::npos; }

bool is_picture(std::string_view name, std::span<const int64_t> shape) {
  constexpr int64_t kLeastSide = 4;
  if (shape.size() < 3 || std::ranges::count(shape, 0) > 0) return false;
  const TileAxes axes = tile_axes(name, shape);
  // [batch, time, 3] is no image, and looks like one.
  if (shape.size() == 3 && axes.down == 0 && shape[0] != shape[1]) return false;
  return shape[axes.down] >= kLeastSide && shape[axes.across] >= kLeastSide;
}

Picture draw_picture(std::string_view name, const TensorView& tensor, PictureRoom room) {
  return Painter(tensor, tile_axes(name, tensor.shape), room).paint();
}

std::string to_png(const Picture& picture) { return encode_png(picture.pixels, picture.width); }

}  // namespace tapdbg
