#include <unistd.h>

#include <filesystem>

#include "command.h"
#include "open_run.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/log.h"
#include "tapdbg/capture/capture.h"
#include "tapdbg/doctor/diagnosis.h"
#include "tapdbg/host/python_host.h"
#include "tapdbg/json/json_line.h"
#include "tapdbg/record/folder.h"
#include "tapdbg/stream/record_text.h"
#include "watch_flags.h"

namespace tapdbg {
namespace {

// A run that did not get to its end has no metric of its own.
const std::string& metric_of(const Finding& finding) {
  return (finding.after.value ? finding.after : finding.before).metric;
}

std::string finding_record(const Finding& finding) {
  const Hypothesis& cause = finding.cause;
  const auto single = [](const Outcome& outcome) { return std::optional<float>(outcome.value); };
  JsonLine tried;
  tried.add("metric", metric_of(finding)).add("before", single(finding.before)).add("after", single(finding.after));
  JsonLine record("finding");
  record.add("rule", cause.rule)
      .add("key", cause.key)
      .add("where", cause.where)
      .add("step", cause.step)
      .add("evidence", cause.evidence)
      .add("watch", cause.watch)
      .add("set", finding.remedy)
      .add("tried", finding.remedy.empty() ? std::nullopt : std::optional(tried));
  if (cause.code) add_code(record, std::make_shared<const Code>(*cause.code)).add("advice", cause.advice);
  return record.str();
}

std::string outcome_text(const Outcome& outcome) {
  return outcome.value ? fmt::format("{:.3g}", *outcome.value) : "no result";
}

// The cure for a script is to change its line, so flags are shown only for a config.
std::string finding_text(const Finding& finding, bool for_script, const Screen& screen) {
  const Hypothesis& cause = finding.cause;
  std::string text = fmt::format("{}  {}\n", screen.paint(Tint::red, cause.rule),
                                 screen.paint(Tint::bold, screen.safe(cause.code ? cause.code->place() : cause.key)));
  text += screen.line("  " + screen.safe(cause.evidence));
  const auto add_line = [&](std::string_view label, const std::string& line) {
    text += fmt::format("  {} {}\n", screen.paint(Tint::faint, label), screen.safe(line));
  };
  if (cause.code && !cause.code->text.empty()) add_line("line: ", cause.code->text);
  if (!cause.advice.empty())
    text += screen.line(fmt::format("  {} {}", screen.paint(Tint::faint, "write:"), screen.safe(cause.advice)));
  add_line("see:  ", "--watch " + shell_quoted(cause.watch));
  std::string flags;
  for (const std::string& change : finding.remedy) flags += " --set " + shell_quoted(change);
  if (cause.advice.empty() || (!for_script && !flags.empty()))
    add_line("cure: ", flags.empty() ? "none was found" : flags.substr(1));
  if (!flags.empty())
    add_line("tried:", fmt::format("{} went from {} to {}", metric_of(finding), outcome_text(finding.before),
                                   outcome_text(finding.after)));
  return text;
}

class DoctorCommand : public Command {
 public:
  About about() const override {
    return {"doctor",
            "Say what is wrong with a run, and try a cure",
            {"tapdbg doctor", "tapdbg doctor train.py", "tapdbg doctor config.json --fix fixed.json",
             "tapdbg doctor --set optimizer.learning_rate=3"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{
        config_argument("CONFIG|RUN", path_),
        {"--fix", "FILE", "Write the config with the remedies that helped", &fix_},
        {"--budget", "N", "Spend at most N billion multiply-adds on trials (default: by the size of the run)",
         &budget_},
        format_flag(format_)};
    run_.add_to(flags);
    return flags;
  }

  ExitStatus run() override {
    run_.set_verbosity();
    if (budget_ && (*budget_ < 1 || *budget_ > kMostBudget))
      throw InputError("--budget: found {}, expected billions of multiply-adds, from 1 to {}", *budget_, kMostBudget);
    if (fix_) require_writable(*fix_);
    if (fix_) refuse_writing_into_recording(*fix_);
    const std::string path = RunFlags::config_path(path_);
    if (fix_ && is_script(path))
      throw InputError(
          "--fix: writes a config, and never changes a script; run tapdbg capture {} -o DIR first, and "
          "give the doctor DIR/tapdbg.json",
          shell_quoted(path));
    const Diagnosis diagnosis = examine(path);

    std::string text;
    const Screen screen = Screen::of(STDOUT_FILENO);
    for (const Finding& finding : diagnosis.findings)
      text += wants_text(format_) ? (text.empty() ? "" : "\n") + finding_text(finding, is_script(path), screen)
                                  : finding_record(finding);
    write_standard_output(text);
    if (diagnosis.findings.empty())
      log_note(fmt::format("found nothing wrong; {} is {}", diagnosis.outcome.metric, outcome_text(diagnosis.outcome)));
    if (fix_) replace_file(*fix_, diagnosis.fixed.text_for(std::filesystem::path(*fix_).parent_path().string()));
    return diagnosis.findings.empty() ? ExitStatus::done : ExitStatus::check_failed;
  }

 private:
  static constexpr int64_t kMostBudget = 1'000'000'000;

  Diagnosis examine(const std::string& path) const {
    EngineOptions engine = run_.engine_options();
    std::vector<std::string> inputs = python_files(run_.functions);
    inputs.push_back(path);
    // A config is not opened as a run, because one that cannot run is a patient too.
    const Config config = is_recording(path) ? recorded_config(path, engine, inputs) : run_.changed(load_config(path));
    TrialRunner runner(std::move(engine), budget_ ? std::optional(1e9 * static_cast<double>(*budget_)) : std::nullopt);
    for (std::string& file : runner.load(config)) inputs.push_back(std::move(file));
    if (fix_) refuse_overwriting(*fix_, inputs);
    Diagnosis diagnosis = diagnose(config, runner);
    log_detail(fmt::format("{} trials", runner.count()));
    if (runner.ran_out())
      log_note(fmt::format("some remedies were not tried within the --budget of {:.0f}", runner.budget() / 1e9));
    return diagnosis;
  }

  Config recorded_config(const std::string& path, EngineOptions& engine, std::vector<std::string>& inputs) const {
    EngineOptions silent = engine;
    silent.warn = false;
    const std::unique_ptr<Run> run = open_run(path, run_, silent);
    if (run->first_step() > 1)
      log_note("this run is a fork; its config is judged as if it had been trained from step 1");
    engine.max_steps = run->trainer().options().max_steps;
    inputs = inputs_of(*run, path, run_);
    return run->config();
  }

  std::optional<std::string> path_;
  std::optional<std::string> fix_;
  std::optional<int64_t> budget_;
  std::optional<std::string> format_;
  RunFlags run_;
};

}  // namespace

std::unique_ptr<Command> doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace tapdbg
