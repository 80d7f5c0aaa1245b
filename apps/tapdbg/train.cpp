#include <algorithm>

#include "command.h"
#include "open_run.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/capture/capture.h"
#include "tapdbg/record/named_step.h"
#include "tapdbg/record/recorder.h"
#include "tapdbg/record/recording.h"
#include "watch_flags.h"
#include "watched_run.h"

namespace tapdbg {
namespace {

// A run that is about to be trained.
struct Start {
  std::unique_ptr<Run> run;
  int64_t first_new_step = 1;
  std::vector<std::string> inputs;
  std::optional<std::string> debug_arguments;  // None if `debug` cannot get there.
  WriterLock lock;                             // Held if there is a recording to add to.
};

std::string stopped_early(const std::string& recording, int64_t step) {
  return fmt::format(
      "{0} stopped early, at step {1}; to go on, fork it with more patience, or with --from {0} --set callbacks=null",
      shell_quoted(recording), step);
}

class TrainCommand : public Command {
 public:
  About about() const override {
    return {"train",
            "Train, and stream what is watched",
            {"tapdbg train --watch layer2", "tapdbg train --watch 'layer*.kernel.grad' --every epoch --show stats",
             "tapdbg train --watch loss | jq .value", "tapdbg train config.json --assert 'val_accuracy > 0.9'",
             "tapdbg train --record run", "tapdbg train --from run --at 41 --set optimizer.learning_rate=0.001"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{config_argument("CONFIG", config_)};
    watch_.add_to(flags);
    flags.insert(flags.end(),
                 {{"--save-weights", "FILE", "Write the final weights as safetensors", &save_weights_},
                  {"--record", "RUN", "Record the run in a new folder, for replay and debug", &record_},
                  {"--resume", "RUN", "Carry on with a recorded run; --epochs extends it", &resume_},
                  {"--from", "RUN", "Fork a recorded run, with the changes of --set", &from_},
                  {"--at", "STEP", "The fork's first step; or go on after epoch:N or best:NAME (default: end)", &at_}});
    run_.add_to(flags);
    return flags;
  }

  ExitStatus run() override {
    run_.set_verbosity();
    check_flags();
    WatchOptions watching = watch_.watch_options();
    Start start = open();
    Run& run = *start.run;
    Trainer& trainer = run.trainer();
    run.keep_no_states();
    if (run_.max_steps > trainer.last_step())
      log_note(fmt::format("--max-steps {}: the last epoch ends before that, at step {}; --epochs makes the run longer",
                           *run_.max_steps, trainer.last_step()));
    watching.first_new_step = start.first_new_step;
    watching.whole_steps = record_ || resume_;
    watching.must_finish = watching.must_finish || save_weights_ || record_ || resume_;
    Watcher watcher(trainer, std::move(watching));
    if (resume_) run.seek(std::clamp(watcher.first_step_needed(), run.first_step(), start.first_new_step) - 1);

    std::optional<Recorder> recorder;
    if (record_) recorder.emplace(*record_, run);
    if (start.lock) recorder.emplace(std::move(start.lock), run);
    if (record_) start.debug_arguments = " " + shell_quoted(*record_) + run_.retyped_functions();
    std::unique_ptr<Sink> sink;
    try {
      sink = open_sink(outputs_for(watch_.output.options, watcher, std::move(start.inputs), start.debug_arguments));
    } catch (...) {
      if (recorder) recorder->abandon();
      throw;
    }
    const auto run_steps = [&](const std::function<void()>& on_step) {
      return watch_with_progress(trainer, watcher, *sink, trainer.last_step(), on_step);
    };
    const std::optional<Stop> stop = recorder ? recorder->record(run_steps) : run_steps({});
    if (save_weights_) {
      take_final_weights(trainer);
      replace_file(*save_weights_, trainer.encoded_weights());
    }
    return stop ? ExitStatus::check_failed : ExitStatus::done;
  }

 private:
  void check_flags() const {
    if ((config_ ? 1 : 0) + (resume_ ? 1 : 0) + (from_ ? 1 : 0) > 1)
      throw InputError("a run starts from one of CONFIG, --resume and --from; a recording holds its own config");
    if (at_ && !from_) throw InputError("--at: names the first step of a fork; add --from RUN");
    if (resume_ && record_)
      throw InputError("--resume adds to its own recording; leave --record out, or fork with --from {}",
                       shell_quoted(*resume_));
    if (resume_ && (!run_.settings.empty() || run_.seed))
      throw InputError("--resume carries on unchanged, but for --epochs; to change the run, fork it with --from {}",
                       shell_quoted(*resume_));
    if (config_ && is_recording(RunFlags::config_path(config_)))
      throw InputError("{0}: is a folder, expected a config; for a recording, use --resume {0} or --from {0}",
                       *config_);
    if (record_) require_room_for_recording(*record_);
  }

  Start open() const {
    if (resume_) return resumed();
    return from_ ? forked() : fresh();
  }

  EngineOptions engine_options() const {
    EngineOptions engine = run_.engine_options();
    engine.stop_on_nonfinite = watch_.stops_on_nonfinite();
    return engine;
  }

  std::string retyped_on_nonfinite() const { return watch_.stops_on_nonfinite() ? "" : " --on-nonfinite continue"; }

  // A recorded --max-steps holds until it is `reached`, or another end is asked for.
  std::optional<int64_t> step_limit(const Manifest& recorded, bool reached) const {
    return run_.max_steps || run_.epochs || reached ? run_.max_steps : recorded.max_steps;
  }

  // A recording names its data files, so they must outlast this process.
  Config lasting_capture(const std::string& script) const {
    const std::string folder = record_->substr(0, record_->find_last_not_of('/') + 1) + ".capture";
    capture_script({.script = script}, folder);
    log_note(fmt::format("the recording's data is in {}", shell_quoted(folder)));
    return Config::load(folder + "/tapdbg.json");
  }

  Start fresh() const {
    const std::string path = RunFlags::config_path(config_, watch_.asserts.empty());
    Config config = run_.changed(record_ && is_script(path) ? lasting_capture(path) : load_config(path));
    Start start{std::make_unique<Run>(std::move(config), engine_options())};
    start.inputs = inputs_of(*start.run, path, run_);
    start.debug_arguments = (config_ ? " " + shell_quoted(*config_) : "") + run_.retyped() + retyped_on_nonfinite();
    return start;
  }

  Start resumed() const {
    Start start{.debug_arguments = " " + shell_quoted(*resume_) + run_.retyped_functions(),
                .lock = lock_recording(*resume_)};
    auto recording = std::make_unique<Recording>(*resume_);
    Manifest& manifest = recording->manifest;
    const int64_t recorded = manifest.last_step;
    const bool finished = manifest.ending == Ending::finished;
    if (watch_.on_nonfinite == "stop" && !manifest.stop_on_nonfinite)
      throw InputError("--on-nonfinite: {0} was recorded with continue; to change that, fork it with --from {0}",
                       shell_quoted(*resume_));
    manifest.config = run_.changed(manifest.config);
    manifest.max_steps = step_limit(manifest, finished && manifest.max_steps == recorded);
    start.run = std::make_unique<Run>(std::move(recording), engine_options());
    start.first_new_step = recorded + 1;
    start.inputs = inputs_of(*start.run, *resume_, run_);
    const int64_t end = start.run->trainer().last_step();
    if (end < recorded)
      throw InputError("--resume: the run would end at step {}, and {} already has {}; ask for more", end, *resume_,
                       recorded);
    if (end == recorded && start.run->trainer().stops_early()) {
      log_note(stopped_early(*resume_, end));
    } else if (end == recorded) {
      log_note(fmt::format("{} is at its last step, {}; --epochs extends it", *resume_, recorded));
    }
    if (end == recorded && finished) start.lock.reset();
    return start;
  }

  // A number is the first step to change. A name is that of an epoch's end, from which the fork goes on.
  int64_t first_step_of_fork(const Manifest& manifest) const {
    if (!at_ || at_ == "end") return manifest.last_step + 1;
    if (const std::optional<int64_t> number = parse_integer(*at_)) return *number;
    EngineOptions engine = run_.engine_options();
    engine.warn = false;
    engine.max_steps.reset();
    Run parent(*from_, std::move(engine));
    return find_step(parent, *at_, "--at") + 1;
  }

  Start forked() const {
    auto recording = std::make_unique<Recording>(*from_);
    const Manifest& manifest = recording->manifest;
    const int64_t at = first_step_of_fork(manifest);
    if (at < manifest.first_step || at > manifest.last_step + 1)
      throw InputError("--at: found {}, expected a step from {} to {}", at, manifest.first_step,
                       manifest.last_step + 1);
    const Config changed = run_.changed(manifest.config);
    EngineOptions engine = engine_options();
    if (!watch_.on_nonfinite) engine.stop_on_nonfinite = manifest.stop_on_nonfinite;
    engine.max_steps = step_limit(manifest, manifest.max_steps < at);
    const auto reject_empty = [at](int64_t end) {
      throw InputError("--from: the fork would end at step {}, before its first, {}; raise --epochs or --max-steps",
                       end, at);
    };
    if (engine.max_steps && *engine.max_steps < at) reject_empty(*engine.max_steps);
    engine.warn = false;  // It is the fork's graph that matters.
    Run parent(std::move(recording), std::move(engine));
    parent.keep_no_states();
    if (!parent.seek(at - 1)) throw InputError("{}: mismatch: a recorded step is no longer finite", *from_);

    Start start{parent.fork(changed), at, inputs_of(parent, *from_, run_)};
    const Trainer& trainer = start.run->trainer();
    trainer.require_trainable();
    if (trainer.stops_early()) throw InputError("--from: {}", stopped_early(*from_, trainer.last_step()));
    if (trainer.last_step() < at) reject_empty(trainer.last_step());
    std::ranges::for_each(trainer.warnings(), log_warning);
    for (std::string& file : start.run->files()) start.inputs.push_back(std::move(file));
    if (at <= parent.last_step()) start.debug_arguments = fork_in_debug(at, parent.config());
    return start;
  }

  std::string fork_in_debug(int64_t at, const Config& recorded) const {
    std::vector<std::string> changes = run_.all_settings();
    // Even with no change it is a fork that gets past the recording's end.
    if (changes.empty()) changes.push_back(fmt::format("epochs={}", RunSpec(recorded).epochs));
    std::string text = fmt::format(" {}{}{} --ex 'goto {}'", shell_quoted(*from_), run_.retyped_functions(),
                                   retyped_on_nonfinite(), at);
    for (const std::string& change : changes) text += " --ex " + shell_quoted("set " + change);
    return text;
  }

  std::unique_ptr<Sink> open_sink(const OutputOptions& outputs) const {
    for (const std::optional<std::string>& path : {outputs.out, outputs.npy, outputs.tensorboard})
      if (path) refuse_writing_into_recording(*path);
    if (save_weights_) require_safe_weights_output(*save_weights_, outputs.inputs);
    std::unique_ptr<Sink> sink = open_outputs(outputs);
    if (save_weights_ && outputs.out) refuse_overwriting(*save_weights_, {&*outputs.out, 1});
    return sink;
  }

  std::optional<std::string> config_;
  std::optional<std::string> save_weights_;
  std::optional<std::string> record_;
  std::optional<std::string> resume_;
  std::optional<std::string> from_;
  std::optional<std::string> at_;
  RunFlags run_;
  WatchFlags watch_;
};

}  // namespace

std::unique_ptr<Command> train_command() { return std::make_unique<TrainCommand>(); }

}  // namespace tapdbg
