#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "tapdbg/data/dataset.h"
#include "tapdbg/data/encoding.h"
#include "tapdbg/data/scan.h"

namespace tapdbg {

// Rows that are never shuffled gain nothing from a larger window.
inline constexpr uint64_t kUnshuffledWindow = uint64_t{4} << 20;

// Some of the rows of a scan, and how to present them. It never changes, so any number of datasets may share it.
struct Split {
  std::shared_ptr<const Scan> scan;
  std::vector<bool> chosen;  // By position.
  Encoding encoding;
  uint64_t seed = 0;
  uint64_t window_bytes = 0;  // How much to hold at a time, if the rows are streamed.
};

// Moves the validation rows out of `chosen`, and returns them.
std::vector<bool> hold_out_rows(std::vector<bool>& chosen, HoldOut hold_out, uint64_t seed);

// A reader with a position of its own.
std::unique_ptr<Dataset> open_split(std::shared_ptr<const Split> split);

}  // namespace tapdbg
