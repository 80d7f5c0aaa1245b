#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "tapdbg/terminal/screen.h"

namespace tapdbg {

// A progress bar with the rate and the time left. It shows only if standard error is a terminal and the run is not
// --quiet, stays below values and log messages, and is gone once it is destroyed.
class Progress {
 public:
  // `total` is 0 if it is not known.
  Progress(std::string_view label, int64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // Cheap enough for every step.
  void update(int64_t done) {
    if (shown_ && Clock::now() >= next_drawing_) draw(done);
  }
  // Text after the bar, such as "epoch 3  loss 0.41". It appears with a later update.
  void set_note(std::string note) { note_ = std::move(note); }

 private:
  using Clock = std::chrono::steady_clock;
  void draw(int64_t done);

  std::string label_;
  int64_t total_;
  bool shown_;
  std::string note_;
  Clock::time_point next_drawing_;
  Clock::time_point first_drawing_;
  int64_t first_done_ = -1;  // A resumed run starts in the middle.
};

struct ProgressState {
  std::string_view label;
  int64_t done = 0;
  int64_t total = 0;
  double rate = 0;  // A second; 0 until it is known.
  std::string_view note;
};

// The bar's text, narrower than the screen.
std::string progress_line(const ProgressState& state, const Screen& screen);

}  // namespace tapdbg
