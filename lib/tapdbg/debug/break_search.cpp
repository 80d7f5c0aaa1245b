#include "tapdbg/debug/break_search.h"

#include <algorithm>
#include <utility>

#include "tapdbg/debug/query_reader.h"

namespace tapdbg {
namespace {

class DeafSink : public Sink {
 public:
  void write(const TensorEvent&) override {}
  void write(const Stop&) override {}
  void flush() override {}
};

}  // namespace

// Some watch has to stand in for the config's own, which would be computed for nobody.
BreakSearch::BreakSearch(Run& run, const std::vector<std::string>& expressions)
    : run_(run), options_{.watches = {{"step"}}, .breaks = expressions, .prints = false} {
  const std::unique_ptr<StepGraph> step = run.trainer().build(run.trainer().first_variant());
  queries_.reserve(expressions.size());
  for (const std::string& text : expressions) queries_.push_back(Query::parse(text, "break", *step));
  watcher_.emplace(run.trainer(), options_);
  remembered_ = run.first_step() - 1;
}

std::optional<Stop> BreakSearch::first_in(int64_t first, int64_t last, const std::function<void(int64_t)>& passed) {
  if (first > last) return std::nullopt;
  Trainer& trainer = run_.trainer();
  const int64_t start = history_start(run_, queries_, first);
  std::optional<int64_t> done = std::exchange(remembered_, std::nullopt);
  if (!done || *done >= first || *done < start - 1) {
    watcher_.emplace(trainer, options_);
    done = start - 1;
  }
  run_.seek(*done);  // If it stops short, the watcher meets the same step and says why.
  DeafSink sink;
  const auto after_step = [&] {
    if (passed && trainer.steps_done() >= first) passed(trainer.steps_done());
  };
  // Steps before `first` are run only for their history.
  const auto is_too_early = [&](const Stop& stop) {
    return moment_of(stop).step < first && moment_of(stop).step == trainer.steps_done();
  };
  std::optional<Stop> stop;
  do stop = watcher_->run(sink, last, after_step);
  while (stop && is_too_early(*stop));
  remembered_ = trainer.steps_done();
  return stop;
}

// Steps only run forward, so it searches ever longer stretches, each just before the one that had no break.
std::optional<Stop> BreakSearch::last_up_to(int64_t last) {
  constexpr int64_t kFirstStretch = 16;
  std::optional<Stop> found;
  for (int64_t length = kFirstStretch; !found && !queries_.empty() && last >= run_.first_step(); length *= 2) {
    int64_t first = std::max(run_.first_step(), last - length + 1);
    if (history_start(run_, queries_, first) == run_.first_step()) first = run_.first_step();
    for (int64_t next = first; std::optional<Stop> stop = first_in(next, last);) {
      next = std::max(next, moment_of(*stop).step) + 1;
      if (std::holds_alternative<FailedCheck>(*stop)) found = stop;
    }
    last = first - 1;
  }
  return found;
}

}  // namespace tapdbg
