#include "tapdbg/debug/session.h"

#include <algorithm>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/log.h"
#include "tapdbg/record/named_step.h"
#include "tapdbg/terminal/progress.h"
#include "tapdbg/watch/blame.h"

namespace tapdbg {
namespace {

// Any move may be the first to pass a step at which a callback acts.
std::unique_ptr<Run> with_callback_notes(std::unique_ptr<Run> run) {
  Trainer& trainer = run->trainer();
  trainer.after_step = [&trainer, previous = trainer.after_step](const Program& program) {
    previous(program);
    std::ranges::for_each(trainer.take_notes(), log_note);
  };
  return run;
}

}  // namespace

Session::Session(std::unique_ptr<Run> run) {
  run->trainer().require_trainable();
  if (run->last_step() < run->first_step()) throw InputError("this run has no step to look at");
  runs_.push_back(with_callback_notes(std::move(run)));
  arrive(first_step());
}

size_t Session::run_of(int64_t step) const {
  size_t run = runs_.size() - 1;
  while (runs_[run]->first_step() > step) --run;
  return run;
}

int64_t Session::last_step_of(size_t run) const {
  return run + 1 < runs_.size() ? runs_[run + 1]->first_step() - 1 : last_step();
}

void Session::arrive(int64_t step, int64_t batch) {
  now_ = {batch > 0 ? Phase::validation : Phase::train, runs_[run_of(step)]->trainer().calendar().epoch_of(step), step,
          batch};
}

std::optional<Stop> Session::arrive(Stop stop) {
  now_ = moment_of(stop);
  return stop;
}

int64_t Session::step_named(const std::string& text) { return find_step(*runs_.back(), text, "goto"); }

std::optional<Stop> Session::go_to(int64_t step) {
  if (step < first_step() || step > last_step_up_to(step))
    throw InputError("found step {}, expected one from {} to {}", step, first_step(), last_step());
  Run& target = *runs_[run_of(step)];
  if (!target.seek(step - 1)) return arrive(blame(target.trainer()));
  arrive(step);
  return std::nullopt;
}

std::optional<Stop> Session::go_to_batch(int64_t validation_batch) {
  Trainer& trainer = run().trainer();
  if (validation_batch > 0) {
    if (trainer.validation_batches() == 0) throw InputError("there are no validation rows; set data.validation");
    if (!trainer.calendar().ends_epoch(now_.step))
      throw InputError("validation follows the last step of an epoch; try goto {}",
                       trainer.calendar().last_step_of(now_.epoch));
    if (validation_batch > trainer.validation_batches())
      throw InputError("found batch {}, expected one from 1 to {}", validation_batch, trainer.validation_batches());
    if (!run().seek(now_.step)) return arrive(blame(trainer));
  }
  arrive(now_.step, validation_batch);
  return std::nullopt;
}

// The current step has only been looked at. Its breaks are behind us, but it may yet turn out not to be finite.
std::optional<Stop> Session::finish_step() const {
  Trainer& trainer = run().trainer();
  if (!run().seek(now_.step)) return blame(trainer);
  for (int64_t batch = 1; trainer.calendar().ends_epoch(now_.step) && batch <= trainer.validation_batches(); ++batch) {
    check_interrupt();
    if (!trainer.validate(batch)) return blame(trainer, batch);
  }
  return std::nullopt;
}

std::optional<Stop> Session::run_forward() {
  if (std::optional<Stop> stop = finish_step()) return arrive(*stop);
  Progress progress("step", last_step());
  const auto passed = [&](int64_t step) {  // So that an interrupt leaves us as far as we got.
    arrive(step);
    progress.update(step);
  };
  for (size_t run = run_of(now_.step); run < runs_.size(); ++run)
    if (std::optional<Stop> stop = search_in(run).first_in(now_.step + 1, last_step_of(run), passed))
      return arrive(*stop);
  arrive(last_step());
  return std::nullopt;
}

std::optional<Stop> Session::run_backward() {
  for (size_t run = run_of(now_.step) + 1; run-- > 0;)
    if (std::optional<Stop> stop = search_in(run).last_up_to(std::min(now_.step - 1, last_step_of(run))))
      return arrive(*stop);
  arrive(first_step());
  return std::nullopt;
}

void Session::fork(std::string_view assignment) {
  const Config changed = run().config().with(assignment);
  seek_for_dry_run(run(), {.step = now_.step});
  std::unique_ptr<Run> child = run().fork(changed);
  child->trainer().require_trainable();
  if (child->last_step() < now_.step)
    throw InputError("with {} the run would end at step {}, before this one", assignment, child->last_step());
  search_.reset();
  watches_.reset();
  std::erase_if(runs_, [&](const std::unique_ptr<Run>& run) { return run->first_step() >= now_.step; });
  runs_.push_back(with_callback_notes(std::move(child)));
  arrive(now_.step);
}

std::unique_ptr<QueryReader> Session::read(const std::string& text, const std::string& where) const {
  auto reader = std::make_unique<QueryReader>(run(), Query::resolve(text, where, *build_at(run().trainer(), now_)));
  reader->read(now_);
  return reader;
}

const QueryReader* Session::read_watches() {
  if (!watches_ || &watches_->run() != &run()) {
    const std::vector<std::string> texts = texts_of(BreakOrWatch::Kind::watch);
    if (texts.empty()) return nullptr;
    const std::unique_ptr<StepGraph> step = build_at(run().trainer(), now_);
    std::vector<Query> queries;
    for (const std::string& text : texts)
      for (Query& query : Query::resolve(text, "watch", *step)) queries.push_back(std::move(query));
    watches_.emplace(run(), std::move(queries));
  }
  watches_->read(now_);
  return &*watches_;
}

std::vector<std::string> Session::texts_of(BreakOrWatch::Kind kind) const {
  std::vector<std::string> texts;
  for (const BreakOrWatch& entry : breaks_and_watches_)
    if (entry.kind == kind) texts.push_back(entry.text);
  return texts;
}

BreakSearch& Session::search_in(size_t run) {
  if (search_ && &search_->run() == runs_[run].get()) return *search_;
  return search_.emplace(*runs_[run], texts_of(BreakOrWatch::Kind::breakpoint));
}

const Session::BreakOrWatch& Session::add(BreakOrWatch::Kind kind, const std::string& text) {
  if (kind == BreakOrWatch::Kind::breakpoint) {
    const BreakSearch trial(run(), {text});
    search_.reset();
  } else {
    const Watcher trial(run().trainer(), {.watches = {{text, "watch"}}, .prints = false});
    watches_.reset();
  }
  return breaks_and_watches_.emplace_back(BreakOrWatch{++last_number_, kind, text});
}

void Session::remove(int64_t number) {
  std::erase_if(breaks_and_watches_, [&](const BreakOrWatch& entry) { return entry.number == number; });
  search_.reset();
  watches_.reset();
}

}  // namespace tapdbg
