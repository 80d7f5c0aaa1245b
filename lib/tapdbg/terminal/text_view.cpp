#include "tapdbg/terminal/text_view.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tapdbg/base/text.h"
#include "tapdbg/terminal/array_text.h"
#include "tapdbg/terminal/picture.h"
#include "tapdbg/terminal/picture_text.h"
#include "tapdbg/watch/histogram.h"

namespace tapdbg {
namespace {

constexpr int kWideScreen = 110;
constexpr int kIndent = 2;

// Only none is 0%, and only all is 100%.
std::string percent_text(int64_t part, int64_t whole) {
  const double share = 100.0 * static_cast<double>(part) / static_cast<double>(whole);
  if (part > 0 && share < 1) return "<1%";
  return fmt::format("{:.0f}%", part < whole ? std::min(share, 99.0) : share);
}

std::string repeat(std::string_view text, int64_t times) {
  std::string repeated;
  for (int64_t i = 0; i < times; ++i) repeated += text;
  return repeated;
}

// A bin with anything in it is never blank, so one outlier shows.
std::string sparkline(const TensorEvent& event, size_t length, const Screen& screen) {
  constexpr std::array kBlocks{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr std::array kMarks{" ", "_", ".", ":", "-", "=", "+", "*", "#"};
  std::vector<int64_t> bins(length);
  if (event.outline.empty()) count_in_bins(event.tensor, event.stats, bins);
  for (size_t i = 0; i < event.outline.size(); ++i) bins[i * length / event.outline.size()] += event.outline[i];
  const int64_t most = *std::max_element(bins.begin(), bins.end());
  std::string text;
  for (const int64_t count : bins) text += (screen.unicode ? kBlocks : kMarks).at((8 * count + most - 1) / most);
  return screen.paint(Tint::cyan, text);
}

std::string histogram_lines(const TensorEvent& event, const Screen& screen) {
  std::vector<int64_t> bins(event.stats.min < event.stats.max ? 10 : 1);
  count_in_bins(event.tensor, event.stats, bins);
  const int64_t most = *std::max_element(bins.begin(), bins.end());
  const auto digits = static_cast<int>(std::to_string(most).size());
  const int64_t longest = std::clamp(screen.width - 25 - digits, 0, 50);
  const auto edge = [&](size_t i) {
    return brief_number(
        std::lerp(event.stats.min, event.stats.max, static_cast<double>(i) / static_cast<double>(bins.size())));
  };
  std::string text;
  for (size_t i = 0; i < bins.size(); ++i) {
    const std::string bar = repeat(screen.unicode ? "▇" : "#", (longest * bins[i] + most - 1) / most);
    text += fmt::format("  {:>8} to {:<8} {:>{}}", edge(i), edge(i + 1), bins[i], digits);
    text += (bar.empty() ? "" : " ") + screen.paint(Tint::cyan, bar) + "\n";
  }
  return text;
}

std::string scalar_text(const TensorEvent& event, const Screen& screen) {
  const double value = event.tensor.at(0);
  if (event.tensor.dtype == DType::float32 && event.class_names.empty() && std::isfinite(value))
    return fmt::format("{}", event.tensor.floats()[0]);
  return std::string(trim(array_text(event.tensor, {.class_names = event.class_names}, screen)));
}

// On one line if they fit. Otherwise `rest` starts a second line, and wraps from there.
std::string wrap_cells(std::vector<std::string> cells, const std::vector<std::string>& rest, int width) {
  const size_t preferred_break = cells.size();
  cells.insert(cells.end(), rest.begin(), rest.end());
  const bool fits = display_width(join(cells, "  ")) <= width;
  std::string text;
  const auto end_line = [&text] {
    text.resize(text.find_last_not_of(' ') + 1);
    text += '\n';
  };
  int used = 0;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (i > 0 && !fits && (i == preferred_break || used + 2 + display_width(cells[i]) > width)) {
      end_line();
      used = 0;
    }
    const std::string spaced = (i > 0 ? "  " : "") + cells[i];
    text += spaced;
    used += display_width(spaced);
  }
  end_line();
  return text;
}

std::string epoch_heading(int64_t epoch, const Screen& screen) {
  const std::string_view dash = screen.unicode ? "─" : "-";
  const std::string title = fmt::format("{0}{0} epoch {1} ", dash, epoch);
  return screen.paint(Tint::faint, title + repeat(dash, std::min(screen.width, 40) - display_width(title))) + "\n";
}

}  // namespace

std::string TextView::cell(Column column, const std::string& text, const Screen& screen) {
  // With room to spare, columns start wide, and even the first step's lines are aligned.
  constexpr std::array kWideColumns{4, 0, 18, 10, 7, 7, 7, 7, 4};
  const auto number = static_cast<size_t>(column);
  int& widest = widths_.at(number);
  const int width = display_width(text);
  widest = std::max({widest, width, screen.width >= kWideScreen ? kWideColumns.at(number) : 0});
  const std::string padding(std::max(0, std::min(widest, screen.width - kIndent) - width), ' ');
  const bool to_right = column == Column::step || column == Column::min || column == Column::zeros ||
                        (compact_ && column == Column::mean);
  return to_right ? padding + text : text + padding;
}

std::vector<std::string> TextView::identity_cells(const TensorEvent& event, const Screen& screen) {
  const Moment& moment = event.moment;
  std::vector<std::string> cells;
  if (moment.step > 0)
    cells.push_back(
        screen.paint(Tint::faint, (compact_ ? "" : "step ") + cell(Column::step, std::to_string(moment.step), screen)));
  std::string phase = moment.phase == Phase::probe && moment.step > 0 ? "probe" : "";
  if (moment.batch > 0) phase = fmt::format("val {}", moment.batch);
  if (phase = cell(Column::phase, phase, screen); !phase.empty()) cells.push_back(screen.paint(Tint::yellow, phase));

  // A long expression has its line to itself, and does not widen the column for the others.
  constexpr int kLongestAligned = 32;
  const std::string name = screen.paint(Tint::bold, screen.shorten(screen.safe(event.name), screen.width - kIndent));
  cells.push_back(display_width(name) > kLongestAligned ? name : cell(Column::name, name, screen));
  if (event.tensor.shape.empty()) {
    cells.push_back(scalar_text(event, screen));
  } else {
    std::string shape = to_string(event.tensor.shape);
    if (event.tensor.dtype != DType::float32) shape.append(" ").append(to_string(event.tensor.dtype));
    cells.push_back(cell(Column::shape, screen.shorten(shape, screen.width - kIndent), screen));
  }
  return cells;
}

std::vector<std::string> TextView::statistics_cells(const TensorEvent& event, const Screen& screen) {
  const Stats& stats = event.stats;
  const auto label = [&](std::string_view text) { return screen.paint(Tint::faint, text); };
  const auto number = [&](Column column, double value) {
    return cell(column, brief_number(value, compact_ ? 2 : 3), screen);
  };
  std::vector<std::string> cells;
  if (stats.finite > 0) {
    const std::string mean = number(Column::mean, stats.mean);
    const std::string deviation = number(Column::deviation, stats.std);
    cells = {fmt::format("{} {} {}", number(Column::min, stats.min),
                         sparkline(event, kOutlineBins / (compact_ ? 2 : 1), screen), number(Column::max, stats.max)),
             compact_ ? mean + label(screen.unicode ? "±" : "+-") + deviation
                      : label("mean ") + mean + label("  std ") + deviation,
             cell(Column::zeros, percent_text(stats.zeros, event.tensor.size), screen) + label(" zeros")};
  }
  if (stats.nan > 0) cells.push_back(screen.paint(Tint::red, fmt::format("{} NaN", stats.nan)));
  if (stats.inf > 0) cells.push_back(screen.paint(Tint::red, fmt::format("{} inf", stats.inf)));
  return cells;
}

std::string TextView::summary(const TensorEvent& event, const Screen& screen) {
  const bool has_statistics = event.show.stats && !event.tensor.shape.empty();
  const std::vector<std::string> identity = identity_cells(event, screen);
  std::string text =
      wrap_cells(identity, has_statistics ? statistics_cells(event, screen) : std::vector<std::string>(), screen.width);
  if (compact_ || !has_statistics || screen.width >= kWideScreen || std::ranges::count(text, '\n') == 1) return text;
  compact_ = true;
  std::fill(widths_.begin() + static_cast<int>(Column::min), widths_.end(), 0);
  return summary(event, screen);
}

std::string TextView::show(const TensorEvent& event, const Screen& screen) {
  constexpr int64_t kMostShownInFull = 16;
  constexpr int64_t kMostReadable = 256;
  std::string text;
  if (event.moment.epoch > 0 && event.moment.epoch != epoch_) text = epoch_heading(event.moment.epoch, screen);
  epoch_ = event.moment.epoch;

  text += summary(event, screen);
  if (event.tensor.shape.empty()) return text;
  if (event.show.hist && event.stats.finite > 0) text += histogram_lines(event, screen);
  const bool all = event.show.all_values;
  const bool asked = event.show.image && event.tensor.shape.size() >= 2 && event.tensor.size > 0;
  const bool by_default = screen.terminal && event.show.values && !all && event.tensor.size > kMostReadable &&
                          is_picture(event.name, event.tensor.shape);
  if (asked || by_default) text += picture_text(event.name, event.tensor, asked ? 48 : 16, screen);
  if (event.show.values && !by_default) {
    const ArrayStyle style{!all, !all && event.tensor.size > kMostShownInFull, kIndent, event.class_names};
    text += array_text(event.tensor, style, screen) + "\n";
  }
  return text;
}

}  // namespace tapdbg
