#include "tapdbg/terminal/picture_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tapdbg/terminal/picture.h"

namespace tapdbg {
namespace {

constexpr std::string_view kMargin = "  ";
constexpr std::string_view kShades = ".:-=+*#%@";  // A space is for what lies between tiles.
constexpr std::string_view kPlainColors = "\x1b[0m";

enum ColorLayer { kForeground = 38, kBackground = 48 };

std::string color_code(ColorLayer layer, Picture::Color color, const Screen& screen) {
  if (screen.true_color)
    return fmt::format("\x1b[{};2;{};{};{}m", static_cast<int>(layer), color[0], color[1], color[2]);
  // The 256 colours hold a cube whose levels are 0, 95, 135, 175, 215 and 255.
  const auto level = [](int part) { return part < 48 ? 0 : std::max(1, (part - 35) / 40); };
  return fmt::format("\x1b[{};5;{}m", static_cast<int>(layer),
                     16 + 36 * level(color[0]) + 6 * level(color[1]) + level(color[2]));
}

char shade_of(double level) {
  if (std::isnan(level)) return '!';
  // Only the least value gets the faintest mark, so that a dead channel differs from a weak one.
  return kShades.at(static_cast<size_t>(std::ceil(std::clamp(level, 0.0, 1.0) * (kShades.size() - 1))));
}

// A character is twice as high as it is wide, so it shows two pixels. Where one is transparent, both name the other.
struct PixelPair {
  PixelPair(const Picture& picture, int top, int column)
      : upper(top * picture.width + column), lower(upper + picture.width) {
    has_upper = picture.pixels[upper][3] != 0;
    has_lower = top + 1 < picture.height && picture.pixels[lower][3] != 0;
    if (!has_lower) lower = upper;
    if (!has_upper) upper = lower;
  }

  size_t upper;
  size_t lower;
  bool has_upper;
  bool has_lower;
};

std::string shaded_line(const Picture& picture, int top) {
  std::string line(kMargin);
  for (int column = 0; column < picture.width; ++column) {
    const PixelPair pair(picture, top, column);
    line += pair.has_upper || pair.has_lower ? shade_of((picture.levels[pair.upper] + picture.levels[pair.lower]) / 2)
                                             : ' ';
  }
  line.resize(line.find_last_not_of(' ') + 1);
  return line + "\n";
}

std::string colored_line(const Picture& picture, int top, const Screen& screen) {
  std::string line(kMargin);
  std::string codes_in_force;
  for (int column = 0; column < picture.width; ++column) {
    const PixelPair pair(picture, top, column);
    std::string codes(kPlainColors);
    if (pair.has_upper && pair.has_lower) codes = color_code(kBackground, picture.pixels[pair.lower], screen);
    if (pair.has_upper || pair.has_lower) codes += color_code(kForeground, picture.pixels[pair.upper], screen);
    if (codes != codes_in_force) line += codes_in_force = codes;
    line += pair.has_upper ? "▀" : (pair.has_lower ? "▄" : " ");
  }
  return line.append(kPlainColors) + "\n";
}

std::string scale_text(const Picture& picture, const Screen& screen) {
  const bool colored = screen.color && screen.unicode;
  std::string bar(colored ? "" : kShades);
  for (int i = 0; i <= 8 && colored && !picture.rgb; ++i)
    bar += color_code(kForeground, picture.color_of(i / 8.0), screen) + "█" + std::string(kPlainColors);
  std::string text = fmt::format("{:.3g} {} {:.3g}", picture.min, bar.empty() ? "to" : bar, picture.max);
  if (std::ranges::any_of(picture.levels, [](float level) { return std::isnan(level); }))
    text += "  " + screen.paint(Tint::red, colored ? "█ not finite" : "! not finite");
  return text;
}

}  // namespace

std::string picture_text(std::string_view name, const TensorView& tensor, int most_lines, const Screen& screen) {
  const int columns = std::max(1, screen.width - static_cast<int>(kMargin.size()) - 1);
  // Shading cannot show half a line, so there tiles lie a whole one apart.
  const bool colored = screen.color && screen.unicode;
  const int gap = colored ? 1 : 2;
  const Picture picture =
      draw_picture(name, tensor, {columns, 2 * most_lines, tensor.shape.size() == 2 ? 24 : 14, gap});
  std::string text;
  for (int top = 0; top < picture.height; top += 2)
    text += colored ? colored_line(picture, top, screen) : shaded_line(picture, top);
  const std::string caption = screen.paint(Tint::faint, screen.shorten(picture.caption(), columns));
  const std::string scale = scale_text(picture, screen);
  const bool fits = display_width(scale) + 2 + display_width(caption) <= columns;
  return text + fmt::format("{0}{1}{2}{0}{3}\n", kMargin, scale, fits ? "" : "\n", caption);
}

}  // namespace tapdbg
