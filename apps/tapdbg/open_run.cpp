#include "open_run.h"

#include <algorithm>
#include <filesystem>

#include "tapdbg/base/file.h"
#include "tapdbg/base/log.h"
#include "tapdbg/capture/capture.h"
#include "tapdbg/formats/safetensors.h"
#include "tapdbg/host/python_host.h"
#include "tapdbg/record/named_step.h"
#include "tapdbg/record/recording.h"

namespace tapdbg {

Config load_config(const std::string& path) {
  if (is_script(path)) return Config::load(temporary_capture(path));
  try {
    return Config::load(path);
  } catch (const InputError&) {
    if (!std::filesystem::is_regular_file(path) || !(path.ends_with(".csv") || path.ends_with(".tsv"))) throw;
    throw InputError("{}: is a table, not a config; tapdbg init {} --target COLUMN writes a config for it", path,
                     shell_quoted(path));
  }
}

std::unique_ptr<Run> open_run(const std::string& path, const RunFlags& flags, EngineOptions engine) {
  if (!is_recording(path)) return std::make_unique<Run>(flags.changed(load_config(path)), std::move(engine));
  auto run = std::make_unique<Run>(read_recording(path, flags), std::move(engine));
  note_if_unfinished(*run);
  return run;
}

std::unique_ptr<Recording> read_recording(const std::string& path, const RunFlags& flags) {
  auto recording = std::make_unique<Recording>(path);
  Config& config = recording->manifest.config;
  // Where missing values were errors, the recorded rows have none, and so only rows to probe can tell.
  const std::optional<DataSpec> data = flags.settings.empty() ? std::nullopt : RunSpec(config).data;
  const auto spares_the_run = [&](const std::string& setting) {
    return data && (setting.starts_with("data.unknown=") ||
                    (setting.starts_with("data.missing=") && data->missing == Missing::error));
  };
  const auto sets_missing = [](const std::string& setting) { return setting.starts_with("data.missing="); };
  if (data && data->missing != Missing::error && std::ranges::any_of(flags.settings, sets_missing))
    throw InputError(
        "{0} is a recording whose rows depend on its own data.missing; to use its weights with another, save them with "
        "tapdbg eval --run {0} --save-weights FILE, and give its config --set weights=FILE",
        shell_quoted(path));
  if (!std::ranges::all_of(flags.all_settings(), spares_the_run))
    throw InputError(
        "{0} is a recording, which --set, --epochs and --seed cannot change; fork it with tapdbg train --from {0} --at "
        "STEP",
        shell_quoted(path));
  config = flags.changed(config);
  return recording;
}

int64_t take_final_weights(Trainer& trainer) {
  const std::optional<int64_t> best = trainer.restore_best_weights();
  if (best)
    log_note(
        fmt::format("taking the best weights, from epoch {} (step {})", trainer.calendar().epoch_of(*best), *best));
  return best.value_or(trainer.steps_done());
}

int64_t final_step(Run& run) {
  return run.last_step_up_to(run.recording() != nullptr ? run.recording()->manifest.last_step : run.last_step());
}

int64_t take_weights_at(Run& run, const std::string& at) {
  const int64_t step = at == "end" ? final_step(run) : find_step(run, at, "--at");
  if (step < run.first_step() - 1 || run.last_step_up_to(step) < step)
    throw InputError("--at: found {}, expected a step from {} to {}", step, run.first_step() - 1, run.last_step());
  if (!run.seek(step))
    log_warning(
        fmt::format("step {} is not finite, so these are the weights before it", run.trainer().steps_done() + 1));
  return at == "end" ? take_final_weights(run.trainer()) : run.trainer().steps_done();
}

void require_safe_output(const std::string& path, std::span<const std::string> inputs) {
  refuse_writing_into_recording(path);
  require_writable(path);
  refuse_overwriting(path, inputs);
}

void require_safe_weights_output(const std::string& path, std::span<const std::string> inputs) {
  require_safe_output(path, inputs);
  if (std::filesystem::is_regular_file(path) && !std::filesystem::is_empty(path) && !is_safetensors(path))
    throw InputError("--save-weights: {} exists and is not a safetensors file; choose another name, or remove it first",
                     shell_quoted(path));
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
