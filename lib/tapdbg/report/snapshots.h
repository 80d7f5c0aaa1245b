#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "tapdbg/json/json_line.h"
#include "tapdbg/terminal/picture.h"

namespace tapdbg {

// Pictures of a tensor at a few evenly spaced steps of a run of any length, and at its last.
class Snapshots {
 public:
  void add(int64_t step, std::string_view name, const TensorView& tensor);
  // Spaces the pictures more widely. The last one is the last to go.
  void limit(size_t most);

  // For each: its step, the PNG as a data URL, the caption, the tiles' subscripts, and the scale with its colours.
  std::vector<JsonLine> json() const;

 private:
  struct Snapshot {
    int64_t step = 0;
    int64_t number = 0;  // Among the tensors that were added.
    Picture picture;
  };

  std::vector<Snapshot> kept_;
  int64_t added_ = 0;
  int64_t spacing_ = 1;
};

}  // namespace tapdbg
