#include "tapdbg/debug/query_reader.h"

#include <algorithm>
#include <utility>

#include "tapdbg/base/interrupt.h"

namespace tapdbg {
namespace {

// Every step before the current one has been run once, and was finite then.
void require_repeated(bool finite) {
  if (!finite) throw EnvironmentError("a step was finite, but is not when it runs again; is a host function not pure?");
}

}  // namespace

std::unique_ptr<StepGraph> build_at(Trainer& trainer, const Moment& moment) {
  return trainer.build(moment.batch > 0 ? trainer.variant_of_validation(moment.batch)
                                        : trainer.variant_of_step(moment.step));
}

void seek_for_dry_run(Run& run, const Moment& moment) {
  require_repeated(run.seek(moment.step - (moment.batch > 0 ? 0 : 1)));
}

int64_t history_start(Run& run, std::span<const Query> queries, int64_t step) {
  int64_t start = step;
  for (const Query& query : queries) {
    const int64_t stride = query.per_epoch ? run.trainer().calendar().most_steps_in_epoch() : 1;
    start = std::min(start, query.memory > step / stride ? 0 : step - query.memory * stride);
  }
  return std::max(start, run.first_step());
}

void QueryReader::read(const Moment& moment) {
  // An interrupt or an error leaves the history in doubt, so it counts only once this has come to its end.
  std::optional<int64_t> done = std::exchange(remembered_, std::nullopt);
  phase_ = moment.phase;
  has_means_ = false;
  if (moment.batch > 0) return read_validation(moment);
  const int64_t start = history_start(run_, queries_, moment.step);
  if (!done || *done >= moment.step || *done < start - 1) {
    tap_.emplace(run_.trainer(), queries_);
    done = start - 1;
  }
  const bool needs_means = std::ranges::any_of(queries_, &Query::per_epoch);
  const Calendar& calendar = run_.trainer().calendar();
  require_repeated(run_.seek(*done));
  for (size_t i = 0; i < queries_.size(); ++i) tap_->want(i, queries_[i].memory > 0);
  for (int64_t step = *done + 1; step < moment.step; ++step) {
    check_interrupt();
    require_repeated(tap_->train());
    if (needs_means && calendar.ends_epoch(step)) finish_epoch();
  }
  for (size_t i = 0; i < queries_.size(); ++i) tap_->want(i, true);
  if (needs_means && calendar.ends_epoch(moment.step) && tap_->train()) {
    has_means_ = finish_epoch();
  } else {
    tap_->dry_run();
  }
  remembered_ = run_.trainer().steps_done();
}

void QueryReader::read_validation(const Moment& moment) {
  for (const Query& query : queries_)
    if (query.memory > 0)
      throw InputError("{}: history is kept for training steps, and this is a validation batch", query.label);
  seek_for_dry_run(run_, moment);
  tap_.emplace(run_.trainer(), queries_).dry_run(moment.batch);
}

bool QueryReader::finish_epoch() {
  for (int64_t batch = 1; batch <= run_.trainer().validation_batches(); ++batch) {
    check_interrupt();
    if (!run_.trainer().validate(batch)) return false;
  }
  tap_->finish_epoch();
  return true;
}

const TensorView* QueryReader::value(size_t query) const {
  return queries_[query].per_epoch && !has_means_ ? nullptr : &tap_->value(query, phase_);
}

}  // namespace tapdbg
