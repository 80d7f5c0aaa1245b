#include "tapdbg/watch/watcher.h"

#include <algorithm>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/log.h"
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
  return watches_[watch].phases.of(phase) && options_.steps.includes(step) &&
         watches_[watch].every.includes(step, trainer_.calendar());
}

bool Watcher::is_due(const Check& check, int64_t step, Phase phase) const {
  if (!check.phases.of(phase)) return false;
  if (check.kind == FailedCheck::Kind::assertion) return step == trainer_.last_step();
  if (step < options_.first_new_step) return false;
  if (phase == Phase::probe) return is_probe_step(step);
  return !tap_->queries()[check.query].per_epoch || trainer_.calendar().ends_epoch(step);
}

// By the cadences alone, since neither history nor a break may depend on the filters.
bool Watcher::is_probe_step(int64_t step) const {
  return std::ranges::any_of(watches_,
                             [&](const Watch& watch) { return watch.every.includes(step, trainer_.calendar()); });
}

// A break shows its step's watches, due or not; and by the time it holds, it is too late to ask for them.
void Watcher::choose_queries(int64_t step, Phase phase, bool forced) {
  const bool training = phase == Phase::train;
  const bool may_break = std::ranges::any_of(checks_, [&](const Check& check) {
    return check.kind == FailedCheck::Kind::breakpoint && check.phases.of(phase);
  });
  bool any = false;
  for (size_t i = 0; i < watches_.size(); ++i) {
    const Query& query = tap_->queries()[i];
    tap_->want(i, watches_[i].phases.of(phase) &&
                      (query.per_epoch || forced || may_break || query.memory > 0 || is_due(i, step, phase)));
    any = any || is_due(i, step, phase) || (training && is_due(i, step, Phase::probe));
  }
  if (condition_) {
    const bool applies = training || (phase == Phase::validation && options_.validation);
    tap_->want(*condition_, applies && (any || tap_->queries()[*condition_].memory > 0));
  }
  for (const Check& check : checks_) {
    // Only after an epoch's last step is it known whether the run stops there.
    const bool may_be_last = trainer_.may_stop_early() && trainer_.calendar().ends_epoch(step);
    const bool due = is_due(check, step, phase) || (may_be_last && check.phases.of(phase));
    tap_->want(check.query, due || (check.phases.of(phase) && tap_->queries()[check.query].memory > 0));
    for (const size_t scalar : check.scalars) tap_->want(scalar, due);
  }
}

bool Watcher::condition_holds(Phase phase) const {
  return !condition_ ||
         (tap_->has_history(*condition_, phase) && first_element_that_is(true, tap_->value(*condition_, phase)));
}

void Watcher::emit(Sink& sink, size_t watch, const Moment& moment) {
  TensorEvent event{moment, tap_->queries()[watch].label, tap_->value(watch, moment.phase), watches_[watch].show};
  if (event.show.stats || event.show.hist) event.stats = tap_->stats(watch, moment.phase);
  event.outline = tap_->outline(watch, moment.phase);
  event.class_names = watches_[watch].class_names;
  if (has_every_core_ && tap_->program(moment.phase).plan.is_parallel()) sink.lend_pool(&trainer_.pool());
  sink.write(event);
  sink.lend_pool(nullptr);
}

// Goes as far down the watches as it can: one that needs the epoch's means holds up those after it.
void Watcher::emit_step(Sink& sink, const Moment& moment, bool epoch_is_over) {
  const bool forced = has_broken();
  if (!forced && !epoch_is_over && condition_ && tap_->queries()[*condition_].per_epoch) return;
  const bool ends_epoch = trainer_.calendar().ends_epoch(moment.step);
  std::optional<bool> holds;
  for (size_t i = 0; i < watches_.size(); ++i) {
    const bool per_epoch = tap_->queries()[i].per_epoch;
    if (watches_[i].emitted || !watches_[i].phases.of(Phase::train) || (per_epoch && !ends_epoch)) continue;
    if (!forced && !is_due(i, moment.step, Phase::train)) continue;
    if (!holds) holds = forced || condition_holds(Phase::train);
    if (!*holds || (per_epoch && !epoch_is_over)) return;
    emit(sink, i, moment);
    watches_[i].emitted = true;
  }
}

bool Watcher::has_broken() const { return !failures_.empty() && failures_[0].kind == FailedCheck::Kind::breakpoint; }

// Until the epoch is over, only breaks that need none of its means can be judged.
void Watcher::judge(const Moment& moment, bool epoch_is_over) {
  for (const Check& check : checks_) {
    const Query& query = tap_->queries()[check.query];
    const bool is_break = check.kind == FailedCheck::Kind::breakpoint;
    if (has_broken()) return;
    if (!is_due(check, moment.step, moment.phase) || (!epoch_is_over && (!is_break || query.per_epoch))) continue;
    // A training step is the one place where an assertion that lacks its history fails.
    if ((is_break || moment.phase != Phase::train) && !tap_->has_history(check.query, moment.phase)) continue;
    const TensorView& values = tap_->value(check.query, moment.phase);
    const std::optional<int64_t> element = first_element_that_is(is_break, values);
    const auto failed_in_earlier_batch = [&](const FailedCheck& earlier) {
      return !is_break && earlier.expression == query.label && earlier.moment.phase == moment.phase;
    };
    if (!element || std::ranges::any_of(failures_, failed_in_earlier_batch)) continue;
    if (is_break) failures_.clear();
    FailedCheck& failed =
        failures_.emplace_back(FailedCheck{check.kind, moment, query.label, unravel(*element, values.shape), {}});
    for (const size_t scalar : check.scalars)
      failed.values.emplace_back(tap_->queries()[scalar].label, tap_->value(scalar, moment.phase).at(0));
  }
}

// It goes on to the end after a break, so that the epoch's means are whole.
std::optional<NonFinite> Watcher::validate(Sink& sink, Moment moment) {
  moment.phase = Phase::validation;
  choose_queries(moment.step, moment.phase);
  for (moment.batch = 1; moment.batch <= trainer_.validation_batches(); ++moment.batch) {
    if (!options_.whole_steps) check_interrupt();
    if (!tap_->validate(moment.batch)) return blame(trainer_, moment.batch);
    if (has_broken() && failures_[0].moment.batch > 0) continue;
    judge(moment);
    const bool forced = has_broken() && failures_[0].moment.batch > 0;
    for (size_t i = 0; i < watches_.size(); ++i)
      if (forced ? watches_[i].phases.of(moment.phase)
                 : is_due(i, moment.step, moment.phase) && condition_holds(moment.phase))
        emit(sink, i, moment);
  }
  return std::nullopt;
}

// History must not depend on the filters, so a probe that has any runs whenever its cadence says.
void Watcher::probe(Sink& sink, Moment moment) {
  moment.phase = Phase::probe;
  const bool condition_known =
      !condition_ || !tap_->queries()[*condition_].per_epoch || trainer_.calendar().ends_epoch(moment.step);
  const auto emits = [&](size_t i) {
    return has_broken() ? watches_[i].phases.of(moment.phase)
                        : is_due(i, moment.step, moment.phase) && condition_known && condition_holds(Phase::train);
  };
  bool needed = std::ranges::any_of(checks_, [&](const Check& check) {
    return is_due(check, moment.step, moment.phase) ||
           (check.phases.of(moment.phase) && tap_->queries()[check.query].memory > 0 && is_probe_step(moment.step));
  });
  for (size_t i = 0; i < watches_.size() && !needed; ++i)
    needed =
        emits(i) || (tap_->queries()[i].memory > 0 && watches_[i].every.includes(moment.step, trainer_.calendar()));
  if (!needed) return;
  choose_queries(moment.step, moment.phase, has_broken());
  tap_->dry_run_on(*probe_->rows, probe_->first, probe_->count);
  judge(moment);
  for (size_t i = 0; i < watches_.size(); ++i)
    if (emits(i)) emit(sink, i, moment);
}

std::optional<NonFinite> Watcher::run_step(Sink& sink) {
  const int64_t step = trainer_.steps_done() + 1;
  const Moment moment{Phase::train, trainer_.calendar().epoch_of(step), step};
  failures_.clear();
  choose_queries(step, Phase::train);
  if (!tap_->train()) return blame(trainer_);
  for (Watch& watch : watches_) watch.emitted = false;
  judge(moment, false);
  emit_step(sink, moment, false);
  const bool ends_epoch = trainer_.calendar().ends_epoch(step);
  if (ends_epoch)
    if (auto nonfinite = validate(sink, moment)) return has_broken() ? std::nullopt : nonfinite;
  if (ends_epoch || step == trainer_.last_step()) {
    tap_->finish_epoch();
    judge(moment);
    if (ends_epoch || has_broken()) emit_step(sink, moment, true);
  }
  if (!probe_) return std::nullopt;
  probe(sink, moment);
  if (has_broken()) emit_step(sink, moment, true);
  return std::nullopt;
}

std::optional<Stop> Watcher::run(Sink& sink, int64_t last, const std::function<void()>& on_step) {
  while (trainer_.steps_done() < std::min(last, trainer_.last_step())) {
    check_interrupt();
    if (std::optional<Stop> nonfinite = run_step(sink)) {
      sink.write(*nonfinite);
      return nonfinite;
    }
    if (trainer_.steps_done() >= options_.first_new_step) std::ranges::for_each(trainer_.take_notes(), log_note);
    for (const FailedCheck& failure : failures_) sink.write(failure);
    if (!failures_.empty()) return failures_[0];
    if (on_step) on_step();
    if (checks_.empty() && !options_.must_finish && sink.closed()) break;
  }
  return std::nullopt;
}

}  // namespace tapdbg
