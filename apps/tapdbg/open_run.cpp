#include "open_run.h"

#include "tapdbg/base/log.h"
#include "tapdbg/capture/capture.h"
#include "tapdbg/host/python_host.h"
#include "tapdbg/record/recording.h"

namespace tapdbg {

Config load_config(const std::string& path) { return Config::load(is_script(path) ? temporary_capture(path) : path); }

std::unique_ptr<Run> open_run(const std::string& path, const RunFlags& flags, EngineOptions engine) {
  if (!is_recording(path)) return std::make_unique<Run>(flags.changed(load_config(path)), std::move(engine));
  auto run = std::make_unique<Run>(read_recording(path, flags), std::move(engine));
  note_if_unfinished(*run);
  return run;
}

std::unique_ptr<Recording> read_recording(const std::string& path, const RunFlags& flags) {
  auto recording = std::make_unique<Recording>(path);
  if (!flags.all_settings().empty())
    throw InputError(
        "{0} is a recording, which --set, --epochs and --seed cannot change; fork it with tapdbg train --from {0} --at "
        "STEP",
        shell_quoted(path));
  return recording;
}

void take_final_weights(Trainer& trainer) {
  if (const std::optional<int64_t> best = trainer.restore_best_weights())
    log_note(
        fmt::format("taking the best weights, from epoch {} (step {})", trainer.calendar().epoch_of(*best), *best));
}

void note_if_unfinished(Run& run) {
  if (run.recording() == nullptr || run.nonfinite_step() || run.last_step() >= run.trainer().last_step()) return;
  log_note(fmt::format("{0} ends at step {1} of {2}; tapdbg train --resume {0} carries on",
                       shell_quoted(run.recording()->folder.path), run.last_step(), run.trainer().last_step()));
}

std::vector<std::string> inputs_of(const Run& run, const std::string& path, const RunFlags& flags) {
  std::vector<std::string> files = run.files();
  files.push_back(path);
  for (std::string& file : python_files(flags.functions)) files.push_back(std::move(file));
  return files;
}

}  // namespace tapdbg
