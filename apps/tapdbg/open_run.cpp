#include "open_run.h"

#include "tapdbg/host/python_host.h"

namespace tapdbg {

std::unique_ptr<Run> open_run(const std::string& path, const RunFlags& flags, EngineOptions engine) {
  if (!is_recording(path)) return std::make_unique<Run>(flags.changed(Config::load(path)), std::move(engine));
  if (!flags.settings.empty() || flags.epochs || flags.seed)
    throw InputError(
        "{0} is a recording, which --set, --epochs and --seed cannot change; fork it with tapdbg train --from {0} --at "
        "STEP",
        shell_quoted(path));
  return std::make_unique<Run>(path, std::move(engine));
}

std::vector<std::string> inputs_of(const Run& run, const std::string& path, const RunFlags& flags) {
  std::vector<std::string> files = run.files();
  files.push_back(path);
  for (std::string& file : python_files(flags.functions)) files.push_back(std::move(file));
  return files;
}

}  // namespace tapdbg
