#pragma once

#include <memory>
#include <string>
#include <vector>

#include "run_flags.h"
#include "tapdbg/record/run.h"

namespace tapdbg {

// Opens a CONFIG|RUN argument, as RunFlags::config_path gives it. The flags that change a config are refused for a
// recording. `engine` is flags.engine_options(), changed as the command likes.
std::unique_ptr<Run> open_run(const std::string& path, const RunFlags& flags, EngineOptions engine);

// Every file that such a run reads, which no output may overwrite.
std::vector<std::string> inputs_of(const Run& run, const std::string& path, const RunFlags& flags);

}  // namespace tapdbg
