#include <algorithm>

#include "command.h"
#include "open_run.h"
#include "tapdbg/base/log.h"
#include "tapdbg/record/recording.h"
#include "watch_flags.h"
#include "watched_run.h"

namespace tapdbg {
namespace {

class ReplayCommand : public Command {
 public:
  About about() const override {
    return {
        "replay",
        "Watch a recorded run after the fact",
        {"tapdbg replay run --watch layer2 --steps 40:45", "tapdbg replay run --watch '**' --steps 7:7 --npy values",
         "tapdbg replay run --watch loss --break 'loss > 2 * prev(loss)'"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{{"RUN", "", "A folder that train --record wrote", &path_, true}};
    watch_.add_to(flags);
    run_.add_to(flags);
    return flags;
  }

  ExitStatus run() override {
    run_.set_verbosity();
    WatchOptions watching = watch_.watch_options();
    std::unique_ptr<Recording> recording = read_recording(*path_, run_);
    // Where a run that went on past non-finite values would have stopped, only running all of it can tell.
    const bool stops_sooner = watch_.on_nonfinite == "stop" && !recording->manifest.stop_on_nonfinite;
    recording->manifest.stop_on_nonfinite |= stops_sooner;
    EngineOptions engine = run_.engine_options();
    engine.stop_on_nonfinite = watch_.stops_on_nonfinite();
    Run run(std::move(recording), std::move(engine));
    run.keep_no_states();
    Trainer& trainer = run.trainer();
    const bool fails = trainer.options().stop_on_nonfinite && run.nonfinite_step();
    const int64_t failing_step = fails ? *run.nonfinite_step() : run.last_step() + 1;
    if (!fails) check_reach(run, watching);
    note_if_unfinished(run);
    watching.first_new_step = run.first_step();
    Watcher watcher(trainer, std::move(watching));
    const std::unique_ptr<Sink> sink = open_outputs(outputs_for(
        watch_.output.options, watcher, inputs_of(run, *path_, run_), " " + shell_quoted(*path_) + run_.retyped()));

    const int64_t first = stops_sooner ? 1 : std::min(watcher.first_step_needed(), failing_step);
    const int64_t last = stops_sooner ? run.last_step() : std::min(watcher.last_step_needed(), run.last_step());
    run.seek(std::max(first, run.first_step()) - 1);
    std::optional<Stop> stop = watch_with_progress(trainer, watcher, *sink, last);
    if (!stop && fails && !sink->closed()) {  // The live run ended with it, whichever steps it showed.
      run.seek(failing_step - 1);
      stop = watcher.run(*sink, failing_step);
    }
    return stop ? ExitStatus::check_failed : ExitStatus::done;
  }

 private:
  void check_reach(Run& run, const WatchOptions& watching) const {
    const int64_t end = run.trainer().last_step();
    if (!watching.asserts.empty() && (run.last_step() < end || end < run.first_step()))
      throw InputError("--assert: is judged at step {}, and {} has the steps from {} to {}; finish it with {}", end,
                       *path_, run.first_step(), run.last_step(), "tapdbg train --resume " + shell_quoted(*path_));
    if (watch_.steps && (watching.steps.first > run.last_step() || watching.steps.last < run.first_step()))
      log_warning(fmt::format("--steps {} is outside {}, which has the steps from {} to {}", *watch_.steps, *path_,
                              run.first_step(), run.last_step()));
  }

  std::optional<std::string> path_;
  RunFlags run_;
  WatchFlags watch_;
};

}  // namespace

std::unique_ptr<Command> replay_command() { return std::make_unique<ReplayCommand>(); }

}  // namespace tapdbg
