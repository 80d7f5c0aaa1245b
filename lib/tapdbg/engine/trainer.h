#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/data/data.h"
#include "tapdbg/engine/calendar.h"
#include "tapdbg/engine/callbacks.h"
#include "tapdbg/engine/carried_states.h"
#include "tapdbg/engine/epoch_means.h"
#include "tapdbg/engine/run_spec.h"
#include "tapdbg/kernels/thread_pool.h"
#include "tapdbg/lang/host.h"

namespace tapdbg {

// How to run a config. None of these changes a bit of any step.
struct EngineOptions {
  int threads = 1;
  bool eager = false;
  bool stop_on_nonfinite = true;
  bool warn = true;  // Log what looks wrong with the graph.
  std::optional<int64_t> max_steps;
  std::shared_ptr<Host> host;
  std::map<std::string, Tensor> overrides;  // For `eval` on a config that has no data: what decides x's shape.
};

// All that the steps so far have left behind.
struct State {
  int64_t steps_done = 0;
  std::vector<std::pair<std::string, Tensor>> variables;
  std::vector<double> epoch_sums;
};

// A step's graph, compiled for the outputs that someone wants.
struct Program {
  std::unique_ptr<StepGraph> step;
  Plan plan;
  size_t wanted;  // The plan's first outputs. The rest feed the epoch's means, except from compile_dry_run().

  std::span<const TensorView> outputs() const { return std::span(plan.outputs()).first(wanted); }
  std::span<const TensorView> epoch_parts() const { return std::span(plan.outputs()).subspan(wanted); }
  std::span<const TensorView> means() const { return epoch_parts().first(step->means.size()); }
};

// Runs steps. A step is a pure function of the state and its own number, so going back is a restore() and a run
// forward. To read values, build() a step, add nodes to it, compile() it with them as outputs, and pass the program
// back.
class Trainer {
 public:
  // Loads the spec's data, unless it is given `loaded` data to share. Variables begin as `start` has them, if it is
  // given: then no weights file is read, and nothing is fitted to the data.
  Trainer(RunSpec spec, EngineOptions options, const Data* loaded = nullptr, const State* start = nullptr);

  const RunSpec& spec() const { return spec_; }
  const EngineOptions& options() const { return options_; }
  const Data* data() const { return data_.get(); }  // Null for a config that has none.
  const Variables& variables() const { return variables_; }
  ThreadPool& pool() { return pool_; }
  const std::vector<std::string>& warnings() const { return warnings_; }
  // Refuses a config that lacks something that training needs.
  void require_trainable() const;

  const Calendar& calendar() const { return calendar_; }
  int64_t validation_batches() const {
    return validation_calendar_.rows() == 0 ? 0 : validation_calendar_.steps_per_pass();
  }
  int64_t steps_done() const { return steps_done_; }
  // As far as is known: an early stop is found only by running up to it, or by restoring the state that it left.
  int64_t last_step() const;
  bool may_stop_early() const { return callbacks_ && callbacks_->may_stop(); }
  bool stops_early() const { return early_stop_.has_value(); }
  StepVariant variant_of_step(int64_t step) const;
  StepVariant first_variant() const { return variant_of_step(calendar_.first_step()); }
  StepVariant variant_of_validation(int64_t batch) const {
    return {Phase::validation, validation_calendar_.rows_in(batch)};
  }

  std::unique_ptr<StepGraph> build(StepVariant variant, std::map<std::string, Tensor> overrides = {});
  // For train() or validate(), by the step's phase.
  Program compile(std::unique_ptr<StepGraph> step, std::vector<Expr> outputs,
                  std::vector<Measurement> measured = {}) const;
  // For dry_run() and dry_run_on(), which change no state: it computes the outputs and nothing else.
  Program compile_dry_run(std::unique_ptr<StepGraph> step, std::vector<Expr> outputs,
                          std::vector<Measurement> measured = {}) const;

  // Runs the next step. Returns false, with the step undone, if it is not finite and that should stop the run. If it
  // throws, the trainer is left at some earlier step.
  bool train(Program& program);
  bool train() { return train(unwatched_program(variant_of_step(steps_done_ + 1))); }
  // Runs one validation batch; they go in order from 1. Returns false as train() does. If train() has run them for the
  // callbacks, only a program that has outputs of its own runs again.
  bool validate(Program& program, int64_t batch);
  bool validate(int64_t batch) { return validate(unwatched_program(variant_of_validation(batch)), batch); }
  // Computes values of the next step, or of a validation batch, and changes nothing.
  void dry_run(Program& program, int64_t batch = 0);
  // Computes values on any rows, from `first` on; or on none, if the outputs need none.
  void dry_run_on(Program& program, Dataset* rows, int64_t first);

  // Of the last whole epoch, and of the last whole validation.
  const EpochMeans& epoch_means() const { return epoch_means_; }
  const EpochMeans& validation_means() const { return validation_means_; }

  void save(State& state) const;  // Reuses the memory that `state` has.
  // Variables go by name, so that the state may come from another config. One that it lacks stays as it is.
  void restore(const State& state);
  // Once training is over, takes the weights that a callback has kept as the best. No step may follow but after a
  // restore(). Returns the step that left them, if there are any.
  std::optional<int64_t> restore_best_weights();
  // The contents of a weights file.
  std::string encoded_weights() const;

  // What the callbacks did after the latest step, for the user. A step that is run again has nothing new to say.
  std::vector<std::string> take_notes();

  // Called after each step that train() completes, but not for those that it repeats in order to undo one.
  std::function<void(const Program&)> after_step;

 private:
  Program& unwatched_program(StepVariant variant);
  bool run(Program& program, int64_t step, uint64_t draw_counter);
  bool run_next_step(Program& program);
  void count_step(const Program& program);
  void run_callbacks();
  void note_early_stop();
  bool run_validation_batch(Program& program, int64_t batch);
  bool run_on_validation(Program& program, int64_t batch);
  void fill_carried_states(const Program& program, int64_t validated_batches);
  void load(const State& state);

  RunSpec spec_;
  EngineOptions options_;
  std::unique_ptr<Data> data_;
  ThreadPool pool_;
  std::shared_ptr<Workspace> workspace_ = std::make_shared<Workspace>();  // Of all its programs.
  Variables variables_;
  Calendar calendar_;
  Calendar validation_calendar_;   // Its steps are the batches.
  std::vector<int64_t> cadences_;  // Each minimize's `every`.
  std::vector<std::string> warnings_;
  std::shared_ptr<Tensor> step_counter_;
  std::shared_ptr<Tensor> epoch_counter_;
  std::shared_ptr<Tensor> draw_counter_;
  EpochMeans epoch_means_{"epoch_"};
  EpochMeans validation_means_{"val_"};
  std::optional<Callbacks> callbacks_;
  std::optional<int64_t> early_stop_;
  bool validated_ = false;  // The callbacks have had this step's validation run, and it was finite.
  std::vector<std::string> notes_;
  int64_t noted_step_ = 0;
  std::vector<std::unique_ptr<Program>> unwatched_programs_;
  CarriedStates carried_states_;
  std::unique_ptr<Program> carrying_program_;  // Computes the states that a validation batch leaves.
  int64_t steps_done_ = 0;
  std::optional<State> snapshot_;
};

}  // namespace tapdbg
