#pragma once

#include <algorithm>
#include <cstdint>

namespace tapdbg {

// How rows fall into batches, and batches into epochs. Steps and epochs count from 1.
struct Calendar {
  int64_t rows = 0;
  int64_t batch_size = 1;

  int64_t steps_per_epoch() const { return std::max<int64_t>(1, (rows + batch_size - 1) / batch_size); }
  int64_t epoch_of(int64_t step) const { return step == 0 ? 0 : (step - 1) / steps_per_epoch() + 1; }
  bool starts_epoch(int64_t step) const { return (step - 1) % steps_per_epoch() == 0; }
  bool ends_epoch(int64_t step) const { return step % steps_per_epoch() == 0; }
  int64_t first_row(int64_t step) const { return (step - 1) % steps_per_epoch() * batch_size; }
  int64_t rows_in(int64_t step) const { return std::min(batch_size, rows - first_row(step)); }
};

}  // namespace tapdbg
