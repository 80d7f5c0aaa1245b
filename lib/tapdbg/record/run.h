#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/engine/trainer.h"
#include "tapdbg/record/state_cache.h"

namespace tapdbg {

class RecordedHost;
class Recording;

// Whether `path` is meant as a recording, as opposed to a config. Opening it says what is wrong with it, if anything.
bool is_recording(const std::string& path);

// A run that can be taken to any of its steps: a config's, a recorded one, or a fork of either. Steps may also be run
// on its trainer directly, as a Watcher does. Either way, a step of a recording is checked against its hashes before
// Trainer::train returns; the trainer's `after_step` is taken for that.
class Run {
 public:
  Run(Config config, EngineOptions options, const Data* loaded = nullptr);
  // As it was recorded: a run that went on past non-finite values does so again, whatever the options say.
  Run(const std::string& folder, EngineOptions options);
  // For a caller who has changed the manifest, to run it otherwise.
  Run(std::unique_ptr<Recording> recording, EngineOptions options);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  Trainer& trainer() { return *trainer_; }
  const Config& config() const { return trainer_->spec().config; }
  const Recording* recording() const { return recording_.get(); }  // Null for a config or a fork.
  RecordedHost* host() const { return host_.get(); }               // Null without host functions.

  // 1, unless this is a fork or the recording of one: those know nothing of the steps before them.
  int64_t first_step() const { return first_step_; }
  // Of a recording, the last step that it holds, or else the non-finite one that ended it.
  int64_t last_step() const;
  // `step`, or the last one if that comes sooner. To find an early stop, it may run the steps before `step`.
  int64_t last_step_up_to(int64_t step);
  // The step, or the step's validation, whose non-finite value ended a recorded run.
  std::optional<int64_t> nonfinite_step() const;

  // Goes forward or back until that many steps are done, from first_step() - 1 to last_step(). Returns false if it
  // stopped short, ahead of a non-finite step. It does not bring the val_ means up to date.
  bool seek(int64_t steps_done);

  // Saves the memory and time that make going back quick. A run that is not a recording then cannot go back at all.
  void keep_no_states();

  // The files that it reads, a recording's own among them.
  std::vector<std::string> files() const;

  // A run whose first step is this one's next, and which may outlive this one. Variables carry over by name.
  // It has the options that this run was given, so a recorded --max-steps does not bind it.
  std::unique_ptr<Run> fork(const Config& changed) const;

 private:
  void make_trainer(RunSpec spec, EngineOptions options, const Data* loaded, const State* start);
  void keep_starting_state();
  void restore_nearest_state(int64_t steps_done);
  bool advance_to(int64_t steps_done);

  EngineOptions given_options_;
  std::unique_ptr<Recording> recording_;
  std::shared_ptr<RecordedHost> host_;
  std::unique_ptr<Trainer> trainer_;
  int64_t first_step_ = 1;
  std::optional<State> start_;  // A recording has its own.
  std::optional<StateCache> cache_{std::in_place};
};

}  // namespace tapdbg
