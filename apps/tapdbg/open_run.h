#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "run_flags.h"
#include "tapdbg/record/run.h"

namespace tapdbg {

// Reads a CONFIG argument. A script is captured first.
Config load_config(const std::string& path);

// Opens a CONFIG|RUN argument, as RunFlags::config_path gives it. The flags that change a config are refused for a
// recording, unless they only let more rows in. `engine` is flags.engine_options(), changed as the command likes.
std::unique_ptr<Run> open_run(const std::string& path, const RunFlags& flags, EngineOptions engine);

// The part of that which reads a recording's folder, for a command that takes nothing else.
std::unique_ptr<Recording> read_recording(const std::string& path, const RunFlags& flags);
// Takes the weights that EarlyStopping has kept, if training is over, and says so. Returns the step that left them.
int64_t take_final_weights(Trainer& trainer);
// The last step that a run has finished, or will.
int64_t final_step(Run& run);
// Goes to the weights that a step left. Those at the `end` are the final ones, and 0 has the starting ones.
// Returns the step whose weights it took, which for the final ones may be an earlier one.
int64_t take_weights_at(Run& run, const std::string& at);
// Refuses, before any work, a file that could not be written or that would destroy something.
void require_safe_output(const std::string& path, std::span<const std::string> inputs);
// The same for --save-weights, which replaces only weights.
void require_safe_weights_output(const std::string& path, std::span<const std::string> inputs);
// Says so if the run is a recording that ends sooner than it was meant to.
void note_if_unfinished(Run& run);

// Every file that such a run reads, which no output may overwrite.
std::vector<std::string> inputs_of(const Run& run, const std::string& path, const RunFlags& flags);

}  // namespace tapdbg
