#include "tapdbg/terminal/picture.h"

#include <algorithm>
#include <catch2/catch.hpp>
#include <cmath>
#include <numeric>

#include "tapdbg/base/text.h"
#include "tapdbg/terminal/picture_text.h"

namespace tapdbg {
namespace {

Tensor counting_up(const Shape& shape) {
  Tensor tensor(shape);
  std::iota(tensor.floats().begin(), tensor.floats().end(), 0.0F);
  return tensor;
}

TEST_CASE("the axes of a tile follow from the shape and the name") {
  using Case = std::tuple<std::string, Shape, std::string>;
  const auto [name, shape, caption] = GENERATE(values<Case>({
      {"w", {5, 7}, "[:, :]"},
      {"x", {2, 8, 8}, "[0, :, :] to [1, :, :]"},
      {"x", {2, 8, 6, 1}, "[0, :, :, 0] to [1, :, :, 0]"},
      {"x", {2, 8, 6, 3}, "[0, :, :, :] to [1, :, :, :], as RGB"},
      {"x", {2, 3, 8, 6}, "[0, :, :, :] to [1, :, :, :], as RGB"},
      {"conv", {2, 8, 8, 8}, "[0, :, :, 0] to [1, :, :, 7]"},
      {"conv", {2, 5, 8, 8}, "[0, 0, :, :] to [1, 4, :, :]"},
      {"conv[0]", {8, 8, 5}, "[:, :, 0] to [:, :, 4]"},
      {"conv", {1, 2, 4, 4, 5}, "[0, 0, :, :, 0] to [0, 1, :, :, 4]"},
      {"a.scores", {2, 4, 4, 3}, "[0, 0, :, :] to [1, 3, :, :]"},
      {"conv.kernel", {3, 3, 2, 4}, "[:, :, 0, 0] to [:, :, 1, 3]"},
      {"x", {999, 8, 8}, "[0, :, :] to [120, :, :], 121 of 999 tiles"},
      {"x", {1, 300, 300, 1}, "[0, :, :, 0], shrunk"},
  }));
  CHECK(draw_picture(name, counting_up(shape).view(), {100, 100}).caption() == caption);
}

TEST_CASE("each pixel shows its own element") {
  const Picture picture = draw_picture("conv", counting_up({1, 2, 2, 2}).view(), {100, 100});
  REQUIRE(picture.width == 5);
  std::vector<long> sevenths(picture.levels.size());
  std::ranges::transform(picture.levels, sevenths.begin(), [](float level) { return std::lround(7 * level); });
  CHECK(sevenths == std::vector<long>{0, 2, 0, 1, 3, 4, 6, 0, 5, 7});
  CHECK(picture.pixels[2][3] == 0);
}

TEST_CASE("zero is white among both signs, and one NaN survives shrinking") {
  Tensor tensor({400, 400});
  tensor.floats()[0] = -1;
  tensor.floats()[200] = 9;
  tensor.floats().back() = NAN;
  const Picture picture = draw_picture("w", tensor.view(), {10, 10});
  CHECK(picture.pixels[1] == Picture::Color{245, 245, 245, 255});
  CHECK(std::ranges::count(picture.pixels, Picture::kNotFinite) == 1);
}

TEST_CASE("a picture fits any screen") {
  const Shape shape = GENERATE(Shape{1, 1}, Shape{3, 900}, Shape{900, 2}, Shape{4, 28, 28, 16}, Shape{2, 99, 99, 3});
  const int width = GENERATE(30, 80, 200);
  const bool color = GENERATE(false, true);
  const auto lines = split_at(
      picture_text("a", counting_up(shape).view(), 16, {.color = color, .unicode = true, .width = width}), '\n');
  CHECK(lines.size() <= 16 + 3);
  CHECK(display_width(std::ranges::max(lines, {}, display_width)) <= width);
}

}  // namespace
}  // namespace tapdbg
