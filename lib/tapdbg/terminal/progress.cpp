#include "tapdbg/terminal/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "tapdbg/base/log.h"

namespace tapdbg {
namespace {

std::string rate_text(double rate) {
  if (rate >= 1e6) return fmt::format("{:.1f}M/s", rate / 1e6);
  if (rate >= 1e4) return fmt::format("{:.0f}k/s", rate / 1e3);
  return fmt::format("{:.{}f}/s", rate, rate >= 100 ? 0 : 1);
}

std::string duration_text(double seconds) {
  const auto whole = static_cast<int64_t>(std::ceil(std::clamp(seconds, 0.0, 1e9)));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string bar_text(double share, int columns, const Screen& screen) {
  const int filled = std::clamp(static_cast<int>(share * columns), 0, columns);
  std::string done;
  std::string left;
  for (int i = 0; i < filled; ++i) done += screen.unicode ? "━" : "=";
  for (int i = filled; i < columns; ++i) left += screen.unicode ? "─" : ".";
  return screen.paint(Tint::cyan, done) + screen.paint(Tint::faint, left);
}

}  // namespace

std::string progress_line(const ProgressState& state, const Screen& screen) {
  constexpr int kShortestBar = 8;
  constexpr int kLongestBar = 30;
  const int columns = screen.width - 1;  // Some terminals wrap as soon as the last column is written.
  const std::string label = screen.safe(state.label);
  const std::string total = std::to_string(state.total);
  std::string figures =
      state.total > 0 ? fmt::format("{:>{}}/{}", state.done, total.size(), total) : std::to_string(state.done);
  if (state.rate > 0) figures += "  " + rate_text(state.rate);
  if (state.rate > 0 && state.total > 0)
    figures += "  " + duration_text(static_cast<double>(state.total - state.done) / state.rate) + " left";
  if (!state.note.empty()) figures += "  " + screen.safe(state.note);
  // The bar's length follows the screen alone, or it would twitch with the figures.
  const int bar = std::min(columns / 5, kLongestBar);
  const int room = columns - display_width(label) - bar - 2;
  if (state.total <= 0 || bar < kShortestBar || room < 3 * kShortestBar)
    return screen.shorten(label + " " + figures, columns);
  const double share = static_cast<double>(state.done) / static_cast<double>(state.total);
  return fmt::format("{} {} {}", label, bar_text(share, bar, screen), screen.shorten(figures, room));
}

Progress::Progress(std::string_view label, int64_t total)
    : label_(label), total_(total), shown_(verbosity() != Verbosity::quiet && Screen::of(STDERR_FILENO).redraws) {}

Progress::~Progress() {
  if (first_done_ >= 0) show_status_line({});
}

void Progress::draw(int64_t done) {
  const Clock::time_point now = Clock::now();
  next_drawing_ = now + std::chrono::milliseconds(100);
  if (first_done_ < 0) {
    first_done_ = done;
    first_drawing_ = now;
  }
  const std::chrono::duration<double> elapsed = now - first_drawing_;
  const double rate = elapsed.count() > 0 ? static_cast<double>(done - first_done_) / elapsed.count() : 0;
  show_status_line(progress_line({label_, done, total_, rate, note_}, Screen::of(STDERR_FILENO)));
}

}  // namespace tapdbg
