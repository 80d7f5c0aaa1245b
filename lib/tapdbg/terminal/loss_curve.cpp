#include "tapdbg/terminal/loss_curve.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <span>
#include <vector>

#include "tapdbg/base/log.h"

namespace tapdbg {
namespace {

constexpr int kCurveRows = 8;
constexpr int kLabelColumns = 10;

// Dots, two by four to a character in Braille. Without Unicode a character shows the height of its dots.
class DotCanvas {
 public:
  explicit DotCanvas(int columns) : columns_(columns), cells_(static_cast<size_t>(columns) * kCurveRows) {}

  int width() const { return 2 * columns_; }
  static int height() { return 4 * kCurveRows; }

  // From the top.
  void draw_stroke(int x, int top, int bottom) {
    constexpr std::array<std::array<uint8_t, 4>, 2> kBits{{{0x01, 0x02, 0x04, 0x40}, {0x08, 0x10, 0x20, 0x80}}};
    for (int y = top; y <= bottom; ++y) cells_.at(y / 4 * columns_ + x / 2) |= kBits.at(x % 2).at(y % 4);
  }

  std::string row(int number, bool unicode) const {
    std::string text;
    size_t inked = 0;
    for (const uint8_t dots : std::span(cells_).subspan(number * columns_, columns_)) {
      if (unicode && dots != 0) {
        text += {'\xe2', static_cast<char>(0xa0 + dots / 64), static_cast<char>(0x80 + dots % 64)};
      } else {
        text += " '.:"[((dots & 0x1b) != 0 ? 1 : 0) + ((dots & 0xe4) != 0 ? 2 : 0)];
      }
      if (dots != 0) inked = text.size();
    }
    return text.substr(0, inked);
  }

 private:
  int columns_;
  std::vector<uint8_t> cells_;
};

struct LossAxis {
  double min;
  double max;
  bool logarithmic = min > 0 && max > 100 * min;

  // A straight line on this axis.
  double between(double from, double to, double share) const {
    return logarithmic ? from * std::pow(to / from, share) : std::lerp(from, to, share);
  }

  int dot(double loss) const {
    if (min == max) return DotCanvas::height() / 2;
    const double share = logarithmic ? std::log(max / loss) / std::log(max / min) : (max - loss) / (max - min);
    return static_cast<int>(std::lround(std::clamp(share, 0.0, 1.0) * (DotCanvas::height() - 1)));
  }
};

// What falls on column `x` of `width`. With fewer spans than columns, that is a point between two of them.
Envelope losses_at(const std::vector<Timeline<Envelope>::Span>& spans, size_t x, size_t width, const LossAxis& axis) {
  Envelope losses;
  if (spans.size() >= width) {
    for (size_t i = x * spans.size() / width; i < (x + 1) * spans.size() / width; ++i) losses.merge(spans[i].summary);
    return losses;
  }
  // Each span gets a column to itself, so that the line reaches every extreme.
  const auto column_of = [&](size_t span) { return span * (width - 1) / (spans.size() - 1); };
  size_t left = 0;
  while (left + 2 < spans.size() && column_of(left + 1) <= x) ++left;
  const Envelope& from = spans[left].summary;
  const Envelope& to = spans[left + 1].summary;
  const double share =
      static_cast<double>(x - column_of(left)) / static_cast<double>(column_of(left + 1) - column_of(left));
  if (share == 0 || share == 1) return share == 0 ? from : to;
  return from.finite > 0 && to.finite > 0 ? Envelope(0, axis.between(from.mean(), to.mean(), share)) : losses;
}

}  // namespace

std::string LossCurve::picture(const Screen& screen) const {
  const auto& spans = losses_.spans();
  Envelope all;
  for (const auto& span : spans) all.merge(span.summary);
  const int columns = std::min(screen.width, 100) - kLabelColumns - 3;
  if (all.finite < 2 || columns < 16) return {};

  const LossAxis axis{all.min, all.max};
  DotCanvas canvas(columns);
  int previous = -1;
  for (int x = 0; x < canvas.width(); ++x) {
    const Envelope losses = losses_at(spans, x, canvas.width(), axis);
    const int joined = std::exchange(previous, losses.finite > 0 ? axis.dot(losses.mean()) : -1);
    if (previous < 0) continue;
    const int from = joined < 0 ? previous : joined;
    canvas.draw_stroke(x, std::min(axis.dot(losses.max), from + 1), std::max(axis.dot(losses.min), from - 1));
  }

  const std::string title = fmt::format("{}: {:.4g} at step {}{}", screen.safe(name_), last_, next_step_ - 1,
                                        axis.logarithmic ? " (log scale)" : "");
  std::string text = screen.paint(Tint::bold, screen.shorten(title, screen.width - 1)) + "\n";
  for (int row = 0; row < kCurveRows; ++row) {
    const bool labelled = row == 0 || row == kCurveRows - 1;
    const std::string label = labelled ? fmt::format("{:.3g}", row == 0 ? all.max : all.min) : "";
    const std::string_view tick = labelled ? "┤" : "│";
    text += screen.paint(Tint::faint, fmt::format("{:>{}} {}", label, kLabelColumns, screen.unicode ? tick : "|"));
    text += screen.paint(Tint::cyan, canvas.row(row, screen.unicode)) + "\n";
  }
  const std::string first = fmt::format("step {}", spans.front().first_step);
  const int rest = std::max(columns - static_cast<int>(first.size()), 1);
  const std::string steps = fmt::format("{:{}}{}{:>{}}", "", kLabelColumns + 2, first, spans.back().last_step, rest);
  return text + screen.paint(Tint::faint, steps) + "\n";
}

bool LossCurve::shown() { return Screen::of(STDERR_FILENO).terminal && verbosity() != Verbosity::quiet; }

void LossCurve::print() const {
  if (shown()) write_to_standard_error(picture(Screen::of(STDERR_FILENO)));
}

}  // namespace tapdbg
