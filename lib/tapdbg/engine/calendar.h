#pragma once

#include <cstdint>
#include <vector>

#include "tapdbg/data/data_spec.h"

namespace tapdbg {

// How rows fall into batches, and batches into epochs. A pass takes every row once, and a run repeats it. It is one
// epoch, unless the batches are listed, as those of a captured script are. Steps and epochs count from 1.
class Calendar {
 public:
  Calendar() = default;
  Calendar(int64_t row_count, int64_t batch_size);
  explicit Calendar(const Batches& listed);
  bool operator==(const Calendar&) const = default;

  int64_t rows() const { return rows_; }
  int64_t first_step() const { return first_step_; }
  int64_t steps_per_pass() const { return epoch_ends_.back(); }
  // Bounds for all epochs.
  int64_t most_steps_in_epoch() const;
  int64_t most_rows_in_epoch() const;

  int64_t epoch_of(int64_t step) const;
  int64_t last_step_of(int64_t epoch) const;
  bool starts_epoch(int64_t step) const { return ends_epoch(step - 1); }
  bool ends_epoch(int64_t step) const;
  int64_t latest_epoch_end(int64_t step) const { return last_step_of(epoch_of(step + 1) - 1); }  // At or before it.
  int64_t rows_in_epoch(int64_t epoch) const;

  int64_t position_of(int64_t step) const;  // In its pass, from 0.
  int64_t first_row(int64_t step) const { return row_at(position_of(step)); }
  int64_t rows_in(int64_t step) const { return row_at(position_of(step) + 1) - first_row(step); }

 private:
  int64_t row_at(int64_t position) const;

  int64_t rows_ = 0;
  int64_t batch_size_ = 1;
  int64_t first_step_ = 1;
  int64_t first_epoch_ = 1;
  std::vector<int64_t> epoch_ends_{0, 1};  // How many steps of a pass are done after none of its epochs, one, two...
  std::vector<int64_t> row_starts_;        // Of listed batches, and then the total.
};

}  // namespace tapdbg
