#include <unistd.h>

#include "command.h"
#include "open_run.h"
#include "tapdbg/debug/prompt.h"
#include "watch_flags.h"

namespace tapdbg {
namespace {

ExitStatus status_of(CommandOutcome outcome) {
  if (outcome == CommandOutcome::done) return ExitStatus::done;
  return outcome == CommandOutcome::mistake ? ExitStatus::bad_input : ExitStatus::environment_failed;
}

class DebugCommand : public Command {
 public:
  About about() const override {
    return {"debug",
            "Step forward and backward through a run, at a prompt",
            {"tapdbg debug", "tapdbg debug run --ex 'break loss < 0.5' --ex continue",
             "printf 'goto 40\\nwhy layer2[0, 3]\\n' | tapdbg debug config.json"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{
        config_argument("CONFIG|RUN", path_),
        {"--ex", "CMD", "Run a command first; help at the prompt lists them", &commands_},
        {"--watch", "W", "Start with this watch", &watches_},
        {"--break", "EXPR", "Start with this break, at which continue stops", &breaks_},
        {"--show", "PARTS", "What print shows: stats, values, hist, image (default: stats,values)", &show_},
        nonfinite_flag(on_nonfinite_),
        {"--format", "text|jsonl", "For standard output (default: text at a prompt)", &format_}};
    run_.add_to(flags);
    return flags;
  }

  ExitStatus run() override {
    run_.set_verbosity();
    const Show parts = show_ ? parse_show(*show_, "--show") : Show();
    const bool typed_input = isatty(STDIN_FILENO) == 1;
    const bool seen_output = isatty(STDOUT_FILENO) == 1;
    // `debug --ex CMD | jq` at a shell is a script, and nobody waits to type more.
    const bool prompts = typed_input && (seen_output || commands_.empty());

    const std::string path = RunFlags::config_path(path_);
    EngineOptions engine = run_.engine_options();
    engine.stop_on_nonfinite = on_nonfinite_ != "continue";
    std::unique_ptr<Run> run = open_run(path, run_, std::move(engine));
    std::vector<std::string> inputs = inputs_of(*run, path, run_);
    Debugger debugger{Session(std::move(run)), Console(format_ ? format_ == "text" : typed_input && seen_output, parts),
                      std::move(inputs)};
    for (const std::string& line : flags_as_commands())
      if (const CommandOutcome outcome = run_script(debugger, {line}, false); outcome != CommandOutcome::done)
        return status_of(outcome);
    if (prompts) {
      run_prompt(debugger, commands_);
      return ExitStatus::done;
    }
    return status_of(run_script(debugger, commands_, !typed_input));
  }

 private:
  std::vector<std::string> flags_as_commands() const {
    std::vector<std::string> lines;
    lines.reserve(watches_.size() + breaks_.size());
    for (const std::string& text : watches_) lines.push_back("watch " + text);
    for (const std::string& text : breaks_) lines.push_back("break " + text);
    return lines;
  }

  std::optional<std::string> path_;
  std::vector<std::string> commands_;
  std::vector<std::string> watches_;
  std::vector<std::string> breaks_;
  std::optional<std::string> show_;
  std::optional<std::string> on_nonfinite_;
  std::optional<std::string> format_;
  RunFlags run_;
};

}  // namespace

std::unique_ptr<Command> debug_command() { return std::make_unique<DebugCommand>(); }

}  // namespace tapdbg
