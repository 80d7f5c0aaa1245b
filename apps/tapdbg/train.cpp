#include "command.h"
#include "run_flags.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/interrupt.h"
#include "tapdbg/output/loss_curve.h"
#include "tapdbg/output/progress.h"
#include "tapdbg/watch/watcher.h"
#include "watch_flags.h"

namespace tapdbg {
namespace {

// Runs to the end, with a progress bar and then the loss curve. Whatever ends the run, the sink is flushed.
std::optional<Stop> watch_with_progress(Trainer& trainer, Watcher& watcher, Sink& sink) {
  const std::string loss_name = trainer.spec().step.all<Minimize>().front()->loss;
  LossCurve curve(loss_name, trainer.steps_done() + 1);
  std::optional<Stop> stop;
  try {
    Progress progress("step", trainer.last_step());
    const auto show_step = [&] {
      const int64_t step = trainer.steps_done();
      curve.add(watcher.latest_means()[0].at(0));
      if (trainer.calendar().ends_epoch(step))
        progress.set_note(fmt::format("epoch {}  {} {:.4g}", trainer.calendar().epoch_of(step), loss_name,
                                      trainer.epoch_means().value(0)));
      progress.update(step);
    };
    stop = watcher.run(sink, trainer.last_step(), progress.shown() ? show_step : std::function<void()>());
  } catch (...) {
    sink.flush();
    throw;
  }
  sink.flush();
  if (!sink.closed()) curve.print();
  return stop;
}

class TrainCommand : public Command {
 public:
  About about() const override {
    return {"train",
            "Train, and stream what is watched",
            {"tapdbg train --watch layer2", "tapdbg train --watch 'layer*.kernel.grad' --every epoch --show stats",
             "tapdbg train --watch loss | jq .value", "tapdbg train config.json --assert 'val_accuracy > 0.9'"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{{"CONFIG", "", "Default: ./tapdbg.json, or else the Iris example", &config_}};
    watch_.add_to(flags);
    flags.push_back({"--save-weights", "FILE", "Write the final weights as safetensors", &save_weights_});
    run_.add_to(flags);
    return flags;
  }

  ExitStatus run() override {
    run_.set_verbosity();
    WatchOptions watching = watch_.watch_options();
    watching.must_finish = watching.must_finish || save_weights_;
    const std::string path = RunFlags::config_path(config_, watch_.asserts.empty());
    RunSpec spec(run_.changed(Config::load(path)));
    EngineOptions engine = run_.engine_options();
    engine.stop_on_nonfinite = watch_.stops_on_nonfinite();
    Trainer trainer(std::move(spec), std::move(engine));
    Watcher watcher(trainer, std::move(watching));

    OutputOptions outputs = watch_.output.options;
    outputs.inputs = run_.inputs(path, trainer);
    for (const std::string& file : watcher.inputs()) outputs.inputs.push_back(file);
    outputs.debug_command = [&](int64_t step) {
      return fmt::format("tapdbg debug{}{} --ex 'goto {}'", config_ ? " " + shell_quoted(*config_) : "", run_.retyped(),
                         step);
    };
    if (save_weights_) {
      require_writable(*save_weights_);
      refuse_overwriting(*save_weights_, outputs.inputs);
    }
    const std::unique_ptr<Sink> sink = open_outputs(outputs);
    if (save_weights_ && outputs.out) refuse_overwriting(*save_weights_, {&*outputs.out, 1});
    const std::optional<Stop> stop = watch_with_progress(trainer, watcher, *sink);
    if (save_weights_) replace_file(*save_weights_, trainer.encoded_weights());
    return stop ? ExitStatus::check_failed : ExitStatus::done;
  }

 private:
  std::optional<std::string> config_;
  std::optional<std::string> save_weights_;
  RunFlags run_;
  WatchFlags watch_;
};

}  // namespace

std::unique_ptr<Command> train_command() { return std::make_unique<TrainCommand>(); }

}  // namespace tapdbg
