#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "tapdbg/base/machine.h"
#include "tapdbg/watch/probe.h"
#include "tapdbg/watch/tap.h"
#include "tapdbg/watch/watch_options.h"

namespace tapdbg {

// Runs a trainer, and turns its steps into events as the watching flags ask.
class Watcher {
 public:
  // Refuses, now, whatever is wrong with the options at any step of the run.
  Watcher(Trainer& trainer, WatchOptions options);

  // From the trainer's next step to `last`. Returns what stopped the run. The sink has been given that, and then every
  // other assertion that failed.
  // `on_step` is called after each whole step. Asserts are judged at the trainer's own last step.
  std::optional<Stop> run(Sink& sink, int64_t last, const std::function<void()>& on_step = {});

  // A run that starts with this step emits what one from step 1 would.
  int64_t first_step_needed() const;
  // No watch or check can emit after this step.
  int64_t last_step_needed() const;
  // The losses and metrics of the latest step.
  std::span<const TensorView> latest_means() const { return tap_->program().means(); }
  std::optional<std::string> first_per_epoch_watch() const;
  // Files that watching reads.
  std::vector<std::string> inputs() const;

 private:
  template <typename T>
  struct ByPhase : std::array<T, 3> {
    T& of(Phase phase) { return this->at(static_cast<size_t>(phase)); }
    const T& of(Phase phase) const { return this->at(static_cast<size_t>(phase)); }
  };
  using Phases = ByPhase<bool>;
  // A step of each phase in which the run shows or judges anything; null for another.
  using Steps = ByPhase<std::unique_ptr<StepGraph>>;

  struct Watch {
    Cadence every;
    Show show;
    Phases phases{};  // Where it emits.
    std::span<const std::string> class_names;
    bool emitted = false;  // At this step.
  };
  struct Check {
    FailedCheck::Kind kind;
    size_t query;
    std::vector<size_t> scalars;  // Queries for the scalar names in it.
    Phases phases{};              // Where it is judged: in training, and wherever else watches emit.
  };

  void add_watch(const WatchRequest& request, const Query& query, Steps& steps);
  void add_condition(StepGraph& step, std::vector<Query>& queries);
  void add_check(FailedCheck::Kind kind, const std::string& text, Steps& steps, std::vector<Query>& queries);
  bool can_compute(const Query& query, StepGraph& step) const;
  void prepare_programs();

  bool is_due(size_t watch, int64_t step, Phase phase) const;
  bool is_due(const Check& check, int64_t step, Phase phase) const;
  bool is_probe_step(int64_t step) const;
  void choose_queries(int64_t step, Phase phase, bool forced = false);
  bool condition_holds(Phase phase) const;
  void emit(Sink& sink, size_t watch, const Moment& moment);
  void emit_step(Sink& sink, const Moment& moment, bool epoch_is_over);
  void judge(const Moment& moment, bool epoch_is_over = true);
  bool has_broken() const;
  std::optional<NonFinite> validate(Sink& sink, Moment moment);
  void probe(Sink& sink, Moment moment);
  std::optional<NonFinite> run_step(Sink& sink);

  Trainer& trainer_;
  bool has_every_core_ = trainer_.options().threads >= usable_cores();
  WatchOptions options_;
  std::optional<ProbeRows> probe_;
  std::vector<Watch> watches_;  // They are the tap's first queries.
  std::optional<size_t> condition_;
  std::vector<Check> checks_;
  std::optional<Tap> tap_;
  std::vector<FailedCheck> failures_;  // Of this step: one break, or any number of assertions.
};

}  // namespace tapdbg
