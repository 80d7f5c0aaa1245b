#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tapdbg/watch/event.h"

// One function for each kind of output. Commands reach them through open_outputs().

namespace tapdbg {

// To standard output if there is no path.
std::unique_ptr<Sink> open_jsonl_sink(const std::optional<std::string>& path);
// Tensors for people, on standard output. It leaves a Stop to explain_stop().
std::unique_ptr<Sink> open_text_sink();
std::unique_ptr<Sink> open_npy_sink(const std::string& folder, std::vector<std::string> inputs);
std::unique_ptr<Sink> open_tensorboard_sink(const std::string& folder);

}  // namespace tapdbg
