#include "tapdbg/report/report.h"

#include "command.h"
#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/log.h"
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
    return {{"RUN", "", "A recording, a file of JSON lines, or - for standard input", &source_, true},
            {"-o,--output", "FILE", "The HTML file to write", &output_, true},
            {"--quiet", "", "Show no progress or notes", &quiet_}};
  }

  ExitStatus run() override {
    if (quiet_) set_verbosity(Verbosity::quiet);
    const std::string input = source_ == "-" ? "/dev/stdin" : *source_;
    require_writable(*output_);
    refuse_overwriting(*output_, {&input, 1});
    replace_file(*output_, report_of_stream(*source_).page());
    log_note(fmt::format("wrote {}", *output_));
    return ExitStatus::done;
  }

 private:
  std::optional<std::string> source_;
  std::optional<std::string> output_;
  bool quiet_ = false;
};

}  // namespace

std::unique_ptr<Command> report_command() { return std::make_unique<ReportCommand>(); }

}  // namespace tapdbg
