#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/watch/event.h"

namespace tapdbg {

struct OutputOptions {
  std::optional<std::string> out;
  std::optional<std::string> npy;
  std::optional<std::string> tensorboard;
  std::optional<std::string> format;                       // "text" or "jsonl", for standard output.
  std::vector<std::string> inputs;                         // Files never to overwrite.
  std::function<std::string(int64_t step)> debug_command;  // The command that opens a step in `debug`, if there is one.
};

// Every output that the options ask for, as one sink: standard output unless there is a file. It explains a Stop on
// standard error. Call flush() at the end, since the destructor has no way to report a failure.
std::unique_ptr<Sink> open_outputs(const OutputOptions& options);

SinkNeeds needs_of(const OutputOptions& options);

// Whether standard output gets text for people, as opposed to JSON lines.
bool wants_text(const std::optional<std::string>& format);

}  // namespace tapdbg
