#include <algorithm>

#include "command.h"
#include "open_run.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/record/named_step.h"
#include "tapdbg/record/recording.h"
#include "tapdbg/watch/evaluation.h"
#include "tapdbg/watch/probe.h"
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
             "tapdbg eval 'norm(layer1.kernel.grad)' --run run --at 40",
             "tapdbg eval --run run --at best:val_loss --save-weights best.safetensors"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{
        {"EXPR", "", "A name, an expression, label=EXPR or a pattern", &expressions_},
        {"--config", "CONFIG", "Use this config's model, with its starting weights", &config_},
        {"--run", "RUN", "Use this recording's model, with its final weights", &recording_},
        {"--at", "STEP", "Use the values of this step: 40, end, epoch:4 or best:val_loss", &named_at_},
        {"--save-weights", "FILE", "Write the weights that the step left, as safetensors", &save_weights_},
        {"--let", "NAME=EXPR", "Give a name a value; NAME=@FILE.npy reads one", &lets_},
        probe_flag("Evaluate on train, validation or a file", probe_)};
    output_.add_to(flags);
    run_.add_to(flags);
    return flags;
  }

  ExitStatus run() override {
    run_.set_verbosity();
    if (expressions_.empty() && !save_weights_) throw InputError("eval needs EXPR; see tapdbg eval --help");
    EngineOptions engine = run_.engine_options();
    const Lets lets = engine.overrides = read_lets(lets_, engine.host.get());
    // A step that is not finite is the one that people most want to look at, but nobody wants its weights.
    engine.stop_on_nonfinite = save_weights_.has_value();
    const std::unique_ptr<Run> run = open(lets, std::move(engine));
    if (probe_) output_.options.inputs.push_back(ProbeRows::source_of(*probe_));
    for (const std::string& let : lets_) output_.options.inputs.push_back(let.substr(let.find('@') + 1));
    if (save_weights_) require_safe_weights_output(*save_weights_, output_.options.inputs);
    if (named_at_) at_ = find_step(*run, *named_at_, "--at");
    const std::string weights_at = at_ && named_at_ != "end" ? std::to_string(*at_) : "end";
    if (!expressions_.empty()) evaluate(*run, lets, weights_at);
    if (save_weights_) save_weights(*run, weights_at);
    return ExitStatus::done;
  }

 private:
  void evaluate(Run& run, const Lets& lets, const std::string& weights_at) {
    if (!named_at_ || parse_integer(*named_at_)) run.keep_no_states();
    if (recording_ && !at_ && !probe_ && lets.empty()) at_ = step_of_final_means(run);
    if (at_) check_step(run);
    const std::unique_ptr<Sink> sink = open_outputs(output_.options);
    if (save_weights_ && output_.options.out) refuse_overwriting(*save_weights_, {&*output_.options.out, 1});
    if (at_ && lets.empty()) {
      watch_one_step(run, *sink);
    } else {
      if (at_ && !probe_ && parse_integer(*named_at_)) {
        run.seek(*at_ - 1);
      } else if (at_ || recording_) {
        take_weights_at(run, weights_at);
      }
      if (at_) check_step(run);  // The steps before it may have stopped early.
      evaluate_watches(run.trainer(), expressions_, lets, probe_, output_.parts().value_or(Show()), *sink);
    }
    sink->flush();
  }

  void save_weights(Run& run, const std::string& weights_at) const {
    if (run.trainer().spec().step.is_empty()) run.trainer().require_trainable();
    const int64_t step = named_at_ || recording_ ? take_weights_at(run, weights_at) : run.trainer().steps_done();
    replace_file(*save_weights_, run.trainer().encoded_weights());
    log_note(fmt::format("wrote the weights after step {} to {}", step, *save_weights_));
  }

  std::unique_ptr<Run> open(const Lets& lets, EngineOptions engine) {
    if (config_ && recording_) throw InputError("give --config or --run, not both; a recording holds its own config");
    std::unique_ptr<Run> run;
    std::string path;
    if (recording_) {
      run = std::make_unique<Run>(read_recording(*recording_, run_), std::move(engine));
      note_if_unfinished(*run);
    } else if (config_ || named_at_ || probe_ || save_weights_ || !are_self_contained(expressions_, lets)) {
      path = RunFlags::config_path(config_);
      run = open_run(path, run_, std::move(engine));
    } else {
      run = std::make_unique<Run>(run_.changed(Config("{}", "", "")), std::move(engine));
    }
    output_.options.inputs = inputs_of(*run, path, run_);
    return run;
  }

  // The end of the last whole epoch, if nothing is asked for but an epoch's means.
  std::optional<int64_t> step_of_final_means(Run& run) const {
    Trainer& trainer = run.trainer();
    const std::unique_ptr<StepGraph> step = trainer.build({Phase::probe, 1});
    for (const std::string& text : expressions_)
      if (!std::ranges::all_of(Query::resolve(text, "eval", *step), &Query::per_epoch)) return std::nullopt;
    const int64_t end = trainer.calendar().latest_epoch_end(final_step(run));
    return end >= run.first_step() ? std::optional(end) : std::nullopt;
  }

  void check_step(Run& run) const {
    run.trainer().require_trainable();
    if (*at_ < run.first_step() || *at_ > run.last_step())
      throw InputError("--at: found {}, expected a step from {} to {}", *at_, run.first_step(), run.last_step());
  }

  void watch_one_step(Run& run, Sink& sink) const {
    Trainer& trainer = run.trainer();
    WatchOptions options{.every = Cadence{1},
                         .show = output_.parts(),
                         .steps = {*at_, *at_},
                         .train = !probe_,
                         .probe = probe_,
                         .prints = false,
                         .sink_needs = needs_of(output_.options)};
    for (const std::string& text : expressions_) options.watches.push_back({text, "eval"});
    Watcher watcher(trainer, std::move(options));
    if (const auto label = watcher.first_per_epoch_watch(); label && !trainer.calendar().ends_epoch(*at_))
      throw InputError("--at: {} is known only at the last step of an epoch, such as {}", *label,
                       trainer.calendar().last_step_of(trainer.calendar().epoch_of(*at_)));
    run.seek(std::max(watcher.first_step_needed(), run.first_step()) - 1);
    watcher.run(sink, *at_);
    check_step(run);  // The steps before it may have stopped early.
  }

  std::vector<std::string> expressions_;
  std::optional<std::string> config_;
  std::optional<std::string> recording_;
  std::optional<std::string> named_at_;
  std::optional<int64_t> at_;
  std::optional<std::string> save_weights_;
  std::vector<std::string> lets_;
  std::optional<std::string> probe_;
  OutputFlags output_;
  RunFlags run_;
};

}  // namespace

std::unique_ptr<Command> eval_command() { return std::make_unique<EvalCommand>(); }

}  // namespace tapdbg
