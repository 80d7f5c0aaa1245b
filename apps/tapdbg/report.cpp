#include "tapdbg/report/report.h"

#include <algorithm>
#include <filesystem>

#include "command.h"
#include "open_run.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/log.h"
#include "tapdbg/capture/capture.h"
#include "tapdbg/report/sources.h"
#include "tapdbg/stream/stream_reader.h"

namespace tapdbg {
namespace {

// Any other file is read as a stream, whose errors give the line.
bool is_program(const std::string& path) {
  if (is_script(path) || RunFlags::config_path(path) != path) return true;
  try {
    if (!std::filesystem::is_regular_file(path) || holds_stream(path)) return false;
    Config::load(path);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

class ReportCommand : public Command {
 public:
  About about() const override {
    return {"report",
            "Make one self-contained page of plots from recordings or streams",
            {"tapdbg report run -o report.html", "tapdbg report run slower -o both.html",
             "tapdbg train --watch '*loss' --watch 'layer*' | tapdbg report - -o report.html"}};
  }

  std::vector<Flag> flags() override {
    return {{"RUN|STREAM", "", "A recording, a file of JSON lines, or - for standard input", &sources_, true},
            {"-o,--output", "FILE", "The HTML file to write", &output_, true},
            {"--threads", "N", "Replay on at most N threads (default: the usable cores)", &run_.threads},
            quiet_flag(run_.quiet)};
  }

  ExitStatus run() override {
    run_.set_verbosity();
    constexpr size_t kMostRuns = 16;
    if (sources_.size() > kMostRuns)
      throw InputError("found {} runs, past the limit of {} for one page", sources_.size(), kMostRuns);
    std::vector<std::string> inputs = sources_;
    std::ranges::replace(inputs, std::string("-"), std::string("/dev/stdin"));
    require_safe_output(*output_, inputs);
    for (const std::string& source : sources_)
      if (source != "-" && is_program(source))
        throw InputError(
            "{}: is a config or a script, expected a recording or a stream; record a run with tapdbg train {} --record "
            "RUN, and report on that",
            source, shell_quoted(source));
    std::vector<Report> reports;
    reports.reserve(sources_.size());
    for (const std::string& source : sources_)
      reports.push_back(source != "-" && is_recording(source) ? of_recording(source) : report_of_stream(source));
    replace_file(*output_, page_of(reports));
    log_note(fmt::format("wrote {}", *output_));
    return ExitStatus::done;
  }

 private:
  Report of_recording(const std::string& path) const {
    const std::unique_ptr<Run> run = open_run(path, run_, run_.engine_options());
    refuse_overwriting(*output_, run->files());
    return report_of_recording(*run, path);
  }

  std::vector<std::string> sources_;
  std::optional<std::string> output_;
  RunFlags run_;
};

}  // namespace

std::unique_ptr<Command> report_command() { return std::make_unique<ReportCommand>(); }

}  // namespace tapdbg
