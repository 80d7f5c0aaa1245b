#include "tapdbg/watch/watcher.h"

#include <algorithm>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/watch/blame.h"

namespace tapdbg {
namespace {

std::optional<int64_t> first_element_that_is(bool truth, const TensorView& values) {
  for (int64_t i = 0; i < values.size; ++i)
    if ((values.at(i) != 0) == truth) return i;
  return std::nullopt;
}

}  // namespace

bool Watcher::is_due(size_t watch, int64_t step, Phase phase) const {
  if (!options_.steps.includes(step) || !watches_[watch].every.includes(step, trainer_.calendar())) return false;
  if (tap_->queries()[watch].per_epoch) return phase == Phase::train;
  return phase == Phase::probe || (phase == Phase::train ? options_.train : options_.validation);
}

bool Watcher::is_due(const Check& check, int64_t step) const {
  if (check.kind == FailedCheck::Kind::assertion) return step == trainer_.last_step();
  if (step < options_.first_new_step) return false;
  return !tap_->queries()[check.query].per_epoch || trainer_.calendar().ends_epoch(step);
}

// A break shows its step's watches, due or not; and by the time it holds, it is too late to ask for them.
void Watcher::choose_queries(int64_t step, Phase phase, bool forced) {
  const bool training = phase == Phase::train;
  const bool may_break = training && !options_.breaks.empty();
  const bool shown = training ? options_.train : phase == Phase::probe || options_.validation;
  bool any = false;
  for (size_t i = 0; i < watches_.size(); ++i) {
    const Query& query = tap_->queries()[i];
    const bool applies = query.per_epoch ? training : shown;
    tap_->want(i, applies && (query.per_epoch || forced || may_break || query.memory > 0 || is_due(i, step, phase)));
    any = any || is_due(i, step, phase) || (training && probe_ && is_due(i, step, Phase::probe));
  }
  if (condition_) {
    const bool applies = training || (phase == Phase::validation && shown);
    tap_->want(*condition_, applies && (any || tap_->queries()[*condition_].memory > 0));
  }
  for (const Check& check : checks_) {
    tap_->want(check.query, training && (is_due(check, step) || tap_->queries()[check.query].memory > 0));
    for (const size_t scalar : check.scalars) tap_->want(scalar, training && is_due(check, step));
  }
}

bool Watcher::condition_holds(Phase phase) const {
  return !condition_ ||
         (tap_->has_history(*condition_, phase) && first_element_that_is(true, tap_->value(*condition_, phase)));
}

void Watcher::emit(Sink& sink, size_t watch, const Moment& moment) {
  TensorEvent event{moment, tap_->queries()[watch].label, tap_->value(watch, moment.phase), watches_[watch].show};
  if (event.show.stats || event.show.hist) event.stats = compute_stats(event.tensor, &trainer_.pool());
  if (watches_[watch].holds_class_ids) event.class_names = trainer_.data()->class_names();
  if (has_every_core_ && tap_->program(moment.phase).plan.is_shared()) event.busy_pool = &trainer_.pool();
  sink.write(event);
}

// Goes as far down the watches as it can: one that needs the epoch's means holds up those after it.
void Watcher::emit_step(Sink& sink, const Moment& moment, bool forced, bool epoch_is_over) {
  if (!forced && !epoch_is_over && condition_ && tap_->queries()[*condition_].per_epoch) return;
  const bool ends_epoch = trainer_.calendar().ends_epoch(moment.step);
  std::optional<bool> holds;
  for (size_t i = 0; i < watches_.size(); ++i) {
    const bool per_epoch = tap_->queries()[i].per_epoch;
    if (watches_[i].emitted || !(per_epoch ? ends_epoch : options_.train)) continue;
    if (!forced && !is_due(i, moment.step, Phase::train)) continue;
    if (!holds) holds = forced || condition_holds(Phase::train);
    if (!*holds || (per_epoch && !epoch_is_over)) return;
    emit(sink, i, moment);
    watches_[i].emitted = true;
  }
}

std::optional<Stop> Watcher::failed_check(const Moment& moment, bool epoch_is_over) const {
  for (const Check& check : checks_) {
    const bool is_break = check.kind == FailedCheck::Kind::breakpoint;
    if (!is_due(check, moment.step) || (!epoch_is_over && (!is_break || tap_->queries()[check.query].per_epoch)))
      continue;
    if (is_break && !tap_->has_history(check.query)) continue;
    const TensorView& values = tap_->value(check.query);
    const std::optional<int64_t> element = first_element_that_is(is_break, values);
    if (!element) continue;
    FailedCheck failed{check.kind, moment, tap_->queries()[check.query].label, unravel(*element, values.shape), {}};
    for (const size_t scalar : check.scalars)
      failed.values.emplace_back(tap_->queries()[scalar].label, tap_->value(scalar).at(0));
    return failed;
  }
  return std::nullopt;
}

std::optional<Stop> Watcher::validate(Sink& sink, Moment moment) {
  moment.phase = Phase::validation;
  choose_queries(moment.step, moment.phase);
  for (moment.batch = 1; moment.batch <= trainer_.validation_batches(); ++moment.batch) {
    if (!options_.whole_steps) check_interrupt();
    if (!tap_->validate(moment.batch)) return blame(trainer_, moment.batch);
    for (size_t i = 0; i < watches_.size() && options_.validation; ++i)
      if (is_due(i, moment.step, moment.phase) && condition_holds(moment.phase)) emit(sink, i, moment);
  }
  return std::nullopt;
}

// History must not depend on the filters, so a probe that has any runs whenever its cadence says.
void Watcher::probe(Sink& sink, Moment moment, bool forced) {
  moment.phase = Phase::probe;
  const bool condition_known =
      !condition_ || !tap_->queries()[*condition_].per_epoch || trainer_.calendar().ends_epoch(moment.step);
  const auto emits = [&](size_t i) {
    return !tap_->queries()[i].per_epoch &&
           (forced || (is_due(i, moment.step, moment.phase) && condition_known && condition_holds(Phase::train)));
  };
  bool needed = false;
  for (size_t i = 0; i < watches_.size() && !needed; ++i)
    needed =
        emits(i) || (tap_->queries()[i].memory > 0 && watches_[i].every.includes(moment.step, trainer_.calendar()));
  if (!needed) return;
  choose_queries(moment.step, moment.phase, forced);
  tap_->look_at(*probe_->rows, probe_->first, probe_->count);
  for (size_t i = 0; i < watches_.size(); ++i)
    if (emits(i)) emit(sink, i, moment);
}

std::optional<Stop> Watcher::run_step(Sink& sink) {
  const int64_t step = trainer_.steps_done() + 1;
  const Moment moment{Phase::train, trainer_.calendar().epoch_of(step), step};
  choose_queries(step, Phase::train);
  if (!tap_->train()) return blame(trainer_);
  for (Watch& watch : watches_) watch.emitted = false;
  std::optional<Stop> stop = failed_check(moment, false);
  const auto broke = [&] { return stop && std::get<FailedCheck>(*stop).kind == FailedCheck::Kind::breakpoint; };
  emit_step(sink, moment, broke(), false);
  const bool ends_epoch = trainer_.calendar().ends_epoch(step);
  if (ends_epoch)
    if (auto nonfinite = validate(sink, moment)) return stop ? stop : nonfinite;
  if (ends_epoch || step == trainer_.last_step()) {
    tap_->finish_epoch();
    if (!stop) stop = failed_check(moment, true);
    if (ends_epoch || broke()) emit_step(sink, moment, broke(), true);
  }
  if (probe_) probe(sink, moment, broke());
  return stop;
}

std::optional<Stop> Watcher::run(Sink& sink, int64_t last, const std::function<void()>& on_step) {
  while (trainer_.steps_done() < last) {
    check_interrupt();
    if (std::optional<Stop> stop = run_step(sink)) {
      sink.write(*stop);
      return stop;
    }
    if (on_step) on_step();
    if (checks_.empty() && !options_.must_finish && sink.closed()) break;
  }
  return std::nullopt;
}

}  // namespace tapdbg
