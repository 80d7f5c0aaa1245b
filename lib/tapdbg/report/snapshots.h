#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tapdbg/json/json_line.h"
#include "tapdbg/terminal/picture.h"

namespace tapdbg {

// A PNG, for the source of an image.
std::string data_url(const Picture& picture);

// Pictures of a tensor at a few evenly spaced steps of a run of any length, and at its last.
class Snapshots {
 public:
  static constexpr size_t kMost = 9;

  explicit Snapshots(std::string name) : name_(std::move(name)) {}

  void add(int64_t step, const TensorView& tensor);
  // Call it before json(). It spaces the pictures more widely, and the last one is the last to go.
  void limit(size_t most = kMost);

  // For each: its step, the PNG as a data URL, the caption, the tiles' subscripts, and the scale with its colours.
  std::vector<JsonLine> json() const;

 private:
  struct Snapshot {
    int64_t step = 0;
    int64_t number = 0;  // Among the tensors that were added.
    Picture picture;
  };

  std::string name_;
  std::vector<Snapshot> kept_;
  // Any tensor may prove to be the last, and copying it is much quicker than drawing it.
  std::optional<Tensor> undrawn_;
  int64_t last_step_ = 0;
  int64_t added_ = 0;
  int64_t spacing_ = 1;
};

}  // namespace tapdbg
