#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "command.h"
#include "open_run.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/log.h"
#include "tapdbg/capture/capture.h"
#include "tapdbg/diff/aligned_run.h"
#include "tapdbg/diff/lockstep.h"
#include "tapdbg/diff/settings.h"
#include "tapdbg/diff/streams.h"
#include "tapdbg/diff/verdict.h"
#include "tapdbg/host/python_host.h"
#include "tapdbg/record/folder.h"
#include "tapdbg/stream/stream_reader.h"
#include "watch_flags.h"

namespace tapdbg {
namespace {

// Nothing for a pipe, as from <(...), which can be read only once.
std::optional<bool> is_stream(const std::string& path) {
  if (path == "-") return true;
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) throw InputError("{}: cannot be read: {}", path, std::strerror(errno));
  if (is_recording(path)) return false;
  return S_ISREG(status.st_mode) ? std::optional(holds_stream(path)) : std::nullopt;
}

class DiffCommand : public Command {
 public:
  About about() const override {
    return {"diff",
            "Find the first place where two runs part",
            {"tapdbg train --watch loss | tapdbg diff golden.jsonl -", "tapdbg diff old.json new.json",
             "tapdbg diff run1 run2 --atol 1e-6 --rtol 'layer*=1e-4' --junit diff.xml",
             "tapdbg diff keras_model.py torch_port.py --align"}};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{
        {"A", "", "A stream (- is standard input), a recording, a config or a script", &a_, true},
        {"B", "", "Another stream; or another recording, config or script", &b_, true},
        {"--align", "", "Pair layers by their place, and run B from A's weights on A's batches", &align_},
        {"--only", "PATTERN", "Compare only those of A's names that fit", &only_},
        {"--map", "A=B", "Say what B calls a name or a layer of A", &maps_},
        {"--rtol", "[PATTERN=]X", "Pass where |a - b| <= atol + rtol * |a| (default 0)", &rtols_},
        {"--atol", "[PATTERN=]X", "With a pattern, each is for the names that fit it", &atols_},
        {"--junit", "FILE", "Also write JUnit XML, with a test case for each name", &junit_},
        nonfinite_flag(on_nonfinite_),
        format_flag(format_)};
    run_.add_to(flags);
    return flags;
  }

  ExitStatus run() override {
    run_.set_verbosity();
    Comparison comparison(Tolerances(rtols_, atols_), NameRules(only_, maps_));
    if (junit_) require_writable(*junit_);
    if (junit_) refuse_writing_into_recording(*junit_);
    protect({*a_, *b_});
    const std::string suite = fmt::format("tapdbg diff {} {}", *a_, *b_);
    try {
      are_streams() ? compare_streams({*a_, *b_}, comparison) : compare_runs(comparison);
      comparison.finish();
    } catch (const std::runtime_error& error) {  // Or a CI page would show an earlier result, or none.
      if (junit_ && may_replace_on_error()) replace_file(*junit_, error_junit(error.what(), suite));
      throw;
    }
    if (junit_) replace_file(*junit_, verdict_junit(comparison, suite));
    write_standard_output(wants_text(format_) ? verdict_text(comparison, Screen::of(STDOUT_FILENO))
                                              : verdict_records(comparison));
    return comparison.first_divergence() != nullptr ? ExitStatus::check_failed : ExitStatus::done;
  }

 private:
  void protect(const std::vector<std::string>& inputs) const {
    if (junit_) refuse_overwriting(*junit_, inputs);
  }

  // After an error we may not know all of the inputs, and none of them is XML.
  bool may_replace_on_error() const { return junit_->ends_with(".xml") || access(junit_->c_str(), F_OK) != 0; }

  bool are_streams() const {
    if (*a_ == "-" && *b_ == "-") throw InputError("only one of A and B can be standard input");
    const std::optional<bool> a = is_stream(*a_);
    const std::optional<bool> b = is_stream(*b_);
    if (a && b && *a != *b)
      throw InputError(
          "{} is a stream of records and {} is not; compare two streams, or two recordings or configs (train and "
          "replay print a stream)",
          *a ? *a_ : *b_, *a ? *b_ : *a_);
    const bool streams = a.value_or(b.value_or(true));
    if (streams && (!run_.retyped().empty() || run_.max_steps))
      throw InputError("--set, --epochs, --max-steps, --seed and --function are for runs, and these are streams");
    if (streams && align_) throw InputError("--align runs two programs, and these are streams");
    return streams;
  }

  // Keras and PyTorch seldom share an environment, and then no choice of Python serves both scripts.
  std::unique_ptr<Run> open_side(const std::string& path, const EngineOptions& engine) const {
    try {
      return open_run(RunFlags::config_path(path), run_, engine);
    } catch (const Error&) {
      if (is_script(*a_) && is_script(*b_))
        log_note(fmt::format(
            "both scripts run in {}; if {} needs another Python, run TAPDBG_PYTHON=PYTHON tapdbg capture {} -o FOLDER, "
            "and give diff that folder in its place",
            python_program(), path, shell_quoted(path)));
      throw;
    }
  }

  void compare_runs(Comparison& comparison) const {
    EngineOptions engine = run_.engine_options();
    engine.stop_on_nonfinite = on_nonfinite_ != "continue";
    const std::unique_ptr<Run> a = open_side(*a_, engine);
    const std::unique_ptr<Run> b = open_side(*b_, engine);
    protect(inputs_of(*a, RunFlags::config_path(a_), run_));
    protect(inputs_of(*b, RunFlags::config_path(b_), run_));
    if (align_) return compare_aligned(*a, *b, comparison);
    comparison.settings = changed_settings(a->config(), b->config());
    compare_in_lockstep(*a, *b, comparison);
  }

  std::optional<std::string> a_;
  std::optional<std::string> b_;
  bool align_ = false;
  std::vector<std::string> only_;
  std::vector<std::string> maps_;
  std::vector<std::string> rtols_;
  std::vector<std::string> atols_;
  std::optional<std::string> junit_;
  std::optional<std::string> on_nonfinite_;
  std::optional<std::string> format_;
  RunFlags run_;
};

}  // namespace

std::unique_ptr<Command> diff_command() { return std::make_unique<DiffCommand>(); }

}  // namespace tapdbg
