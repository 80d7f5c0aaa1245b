#include "tapdbg/report/report.h"

#include "command.h"
#include "open_run.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/log.h"
#include "tapdbg/record/folder.h"
#include "tapdbg/report/sources.h"

namespace tapdbg {
namespace {

class ReportCommand : public Command {
 public:
  About about() const override {
    return {"report",
            "Make one self-contained page of plots from a recording or a stream",
            {"tapdbg report run -o report.html",
             "tapdbg train --watch '*loss' --watch 'layer*' | tapdbg report - -o report.html"}};
  }

  std::vector<Flag> flags() override {
    return {{"RUN|STREAM", "", "A recording, a file of JSON lines, or - for standard input", &source_, true},
            {"-o,--output", "FILE", "The HTML file to write", &output_, true},
            {"--threads", "N", "Replay on at most N threads (default: the usable cores)", &run_.threads},
            quiet_flag(run_.quiet)};
  }

  ExitStatus run() override {
    run_.set_verbosity();
    require_writable(*output_);
    refuse_writing_into_recording(*output_);
    replace_file(*output_, (source_ != "-" && is_recording(*source_) ? of_recording() : of_stream()).page());
    log_note(fmt::format("wrote {}", *output_));
    return ExitStatus::done;
  }

 private:
  Report of_recording() const {
    const std::unique_ptr<Run> run = open_run(*source_, run_, run_.engine_options());
    refuse_overwriting(*output_, run->files());
    return report_of_recording(*run, *source_);
  }

  Report of_stream() const {
    const std::string input = source_ == "-" ? "/dev/stdin" : *source_;
    refuse_overwriting(*output_, {&input, 1});
    return report_of_stream(*source_);
  }

  std::optional<std::string> source_;
  std::optional<std::string> output_;
  RunFlags run_;
};

}  // namespace

std::unique_ptr<Command> report_command() { return std::make_unique<ReportCommand>(); }

}  // namespace tapdbg
