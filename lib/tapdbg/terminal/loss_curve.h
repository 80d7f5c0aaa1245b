#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tapdbg/base/timeline.h"
#include "tapdbg/terminal/screen.h"

namespace tapdbg {

// The loss of every step, in constant memory, for the picture at the end of a run.
class LossCurve {
 public:
  explicit LossCurve(std::string_view name = "loss", int64_t first_step = 1) : name_(name), next_step_(first_step) {}

  void add(double loss) {
    losses_.add(next_step_, Envelope(next_step_, loss));
    last_ = loss;
    ++next_step_;
  }

  // Whether standard error is a terminal, even a dumb one, and the run is not --quiet.
  static bool shown();
  // To standard error, if it is shown.
  void print() const;
  // Empty if there is too little to draw, or too little room.
  std::string picture(const Screen& screen) const;

 private:
  std::string name_;
  int64_t next_step_;
  double last_ = 0;
  Timeline<Envelope> losses_{1024};
};

}  // namespace tapdbg
