#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "tapdbg/terminal/screen.h"
#include "tapdbg/watch/event.h"

namespace tapdbg {

// Tensors for people: a summary line, then the histogram, the picture and the values if they were asked for. Columns
// grow to the widest text seen so far, so the lines of a run stay aligned and take no more room than they need. Once a
// summary has not fitted on one line, all have a compact form.
class TextView {
 public:
  // Whole lines.
  std::string show(const TensorEvent& event, const Screen& screen);

 private:
  enum class Column { step, phase, name, shape, min, max, mean, deviation, zeros, count };

  std::string cell(Column column, const std::string& text, const Screen& screen);
  std::vector<std::string> identity_cells(const TensorEvent& event, const Screen& screen);
  std::vector<std::string> statistics_cells(const TensorEvent& event, const Screen& screen);
  std::string summary(const TensorEvent& event, const Screen& screen);

  std::array<int, static_cast<size_t>(Column::count)> widths_{};
  int64_t epoch_ = 0;
  bool compact_ = false;
};

}  // namespace tapdbg
