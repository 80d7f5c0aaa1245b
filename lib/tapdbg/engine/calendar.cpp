#include "tapdbg/engine/calendar.h"

#include <algorithm>

namespace tapdbg {
namespace {

// Rounds down, so that the steps before the first fall into passes too.
int64_t whole_turns(int64_t count, int64_t period) { return count / period - (count % period < 0 ? 1 : 0); }

}  // namespace

Calendar::Calendar(int64_t row_count, int64_t batch_size)
    : rows_(row_count),
      batch_size_(batch_size),
      epoch_ends_{0, std::max<int64_t>(1, (row_count + batch_size - 1) / batch_size)} {}

Calendar::Calendar(const Batches& listed)
    : first_step_(listed.first_step), first_epoch_(listed.first_epoch), epoch_ends_{0}, row_starts_{0} {
  for (const std::vector<int64_t>& epoch : listed.sizes) {
    epoch_ends_.push_back(epoch_ends_.back() + std::ssize(epoch));
    for (const int64_t size : epoch) row_starts_.push_back(rows_ += size);
  }
}

int64_t Calendar::most_steps_in_epoch() const {
  int64_t most = 0;
  for (size_t i = 1; i < epoch_ends_.size(); ++i) most = std::max(most, epoch_ends_[i] - epoch_ends_[i - 1]);
  return most;
}

int64_t Calendar::most_rows_in_epoch() const {
  int64_t most = 0;
  for (int64_t i = 0; i + 1 < std::ssize(epoch_ends_); ++i) most = std::max(most, rows_in_epoch(first_epoch_ + i));
  return most;
}

int64_t Calendar::epoch_of(int64_t step) const {
  const int64_t passes = whole_turns(step - first_step_, steps_per_pass());
  const int64_t within = std::ranges::upper_bound(epoch_ends_, position_of(step)) - epoch_ends_.begin() - 1;
  return first_epoch_ + passes * (std::ssize(epoch_ends_) - 1) + within;
}

bool Calendar::ends_epoch(int64_t step) const { return std::ranges::binary_search(epoch_ends_, position_of(step) + 1); }

int64_t Calendar::last_step_of(int64_t epoch) const {
  const int64_t per_pass = std::ssize(epoch_ends_) - 1;
  const int64_t passes = whole_turns(epoch - first_epoch_, per_pass);
  return first_step_ - 1 + passes * steps_per_pass() + epoch_ends_[epoch - first_epoch_ - passes * per_pass + 1];
}

int64_t Calendar::rows_in_epoch(int64_t epoch) const {
  return row_at(position_of(last_step_of(epoch)) + 1) - first_row(last_step_of(epoch - 1) + 1);
}

int64_t Calendar::position_of(int64_t step) const {
  return step - first_step_ - whole_turns(step - first_step_, steps_per_pass()) * steps_per_pass();
}

int64_t Calendar::row_at(int64_t position) const {
  return row_starts_.empty() ? std::min(position * batch_size_, rows_) : row_starts_[position];
}

}  // namespace tapdbg
