#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/sinks/outputs.h"
#include "tapdbg/watch/watcher.h"

// What `train` and `replay` share.

namespace tapdbg {

// `inputs` and the watcher's own are never overwritten. `debug_arguments` open the run in `debug`, each after a space.
OutputOptions outputs_for(OutputOptions asked, const Watcher& watcher, std::vector<std::string> inputs,
                          const std::optional<std::string>& debug_arguments);

// Runs to step `last`, with a progress bar and then the loss curve. Whatever ends the run, the sink is flushed.
std::optional<Stop> watch_with_progress(Trainer& trainer, Watcher& watcher, Sink& sink, int64_t last,
                                        const std::function<void()>& on_step = {});

}  // namespace tapdbg
