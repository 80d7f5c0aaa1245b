#include "command.h"
#include "run_flags.h"
#include "tapdbg/base/interrupt.h"
#include "tapdbg/watch/evaluation.h"
#include "tapdbg/watch/watcher.h"
#include "watch_flags.h"

namespace tapdbg {
namespace {

class EvalCommand : public Command {
 public:
  About about() const override {
    return {"eval",
            "Print the values of expressions",
            {"tapdbg eval 'softmax([1, 2, 3])'", "tapdbg eval layer2 --config tapdbg.json --let 'x=[[1, 5, 3, 2]]'",
             "tapdbg eval 'norm(layer1.kernel.grad)' --config tapdbg.json --at 40"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{{"EXPR", "", "A name, an expression, label=EXPR or a pattern", &expressions_, true},
                            {"--config", "CONFIG", "Use this config's model, with its starting weights", &config_},
                            {"--at", "STEP", "Use the values of this step", &at_},
                            {"--let", "NAME=EXPR", "Give a name a value; NAME=@FILE.npy reads one", &lets_},
                            {"--probe", "ROWS", "Evaluate on train, validation or a file", &probe_}};
    output_.add_to(flags);
    run_.add_to(flags);
    return flags;
  }

  ExitStatus run() override {
    run_.set_verbosity();
    EngineOptions engine = run_.engine_options();
    const Lets lets = engine.overrides = read_lets(lets_, engine.host.get());
    engine.stop_on_nonfinite = false;  // Such a step is the one that people most want to look at.
    const bool needs_config = config_ || at_ || probe_ || !are_self_contained(expressions_, lets);
    const std::string path = needs_config ? RunFlags::config_path(config_) : "";
    Trainer trainer(RunSpec(run_.changed(needs_config ? Config::load(path) : Config("{}", "", ""))), std::move(engine));
    output_.options.inputs = run_.inputs(path, trainer);
    if (probe_)
      output_.options.inputs.push_back(
          probe_->substr(0, probe_->ends_with(']') ? probe_->rfind('[') : std::string::npos));
    for (const std::string& let : lets_) output_.options.inputs.push_back(let.substr(let.find('@') + 1));
    if (at_) check_step(trainer);
    const std::unique_ptr<Sink> sink = open_outputs(output_.options);
    if (at_ && lets.empty()) {
      watch_one_step(trainer, *sink);
    } else {
      if (at_) train_to(trainer, *at_ - (probe_ ? 0 : 1));
      evaluate_watches(trainer, expressions_, lets, probe_, output_.parts().value_or(Show()), *sink);
    }
    sink->flush();
    return ExitStatus::done;
  }

 private:
  void check_step(const Trainer& trainer) const {
    trainer.require_trainable();
    if (*at_ < 1 || *at_ > trainer.last_step())
      throw InputError("--at: found {}, expected a step from 1 to {}", *at_, trainer.last_step());
  }

  static void train_to(Trainer& trainer, int64_t steps) {
    for (; trainer.steps_done() < steps; trainer.train()) check_interrupt();
  }

  void watch_one_step(Trainer& trainer, Sink& sink) const {
    WatchOptions options{.every = Cadence{1},
                         .show = output_.parts(),
                         .steps = {*at_, *at_},
                         .train = !probe_,
                         .probe = probe_,
                         .prints = false};
    for (const std::string& text : expressions_) options.watches.push_back({text, "eval"});
    Watcher watcher(trainer, std::move(options));
    if (const auto label = watcher.first_per_epoch_watch(); label && !trainer.calendar().ends_epoch(*at_))
      throw InputError("--at: {} is known only at the last step of an epoch, which is a multiple of {}", *label,
                       trainer.calendar().steps_per_epoch());
    train_to(trainer, watcher.first_step_needed() - 1);
    watcher.run(sink, *at_);
  }

  std::vector<std::string> expressions_;
  std::optional<std::string> config_;
  std::optional<int64_t> at_;
  std::vector<std::string> lets_;
  std::optional<std::string> probe_;
  OutputFlags output_;
  RunFlags run_;
};

}  // namespace

std::unique_ptr<Command> eval_command() { return std::make_unique<EvalCommand>(); }

}  // namespace tapdbg
