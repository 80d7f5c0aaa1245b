#pragma once

#include <optional>
#include <string>
#include <vector>

#include "command.h"
#include "tapdbg/sinks/outputs.h"
#include "tapdbg/watch/watch_options.h"

namespace tapdbg {

// Where records go, and what they hold.
struct OutputFlags {
  void add_to(std::vector<Flag>& flags);
  bool has_file() const { return (options.out && options.out != "-") || options.npy || options.tensorboard; }
  std::optional<Show> parts() const;

  OutputOptions options;
  std::optional<std::string> show;
};

inline Flag format_flag(std::optional<std::string>& format) {
  return {"--format", "text|jsonl", "For standard output (default: text on a terminal)", &format};
}

inline Flag nonfinite_flag(std::optional<std::string>& choice) {
  return {"--on-nonfinite", "stop|continue", "At a NaN or an infinity (default: stop)", &choice};
}

// The watching flags.
struct WatchFlags {
  void add_to(std::vector<Flag>& flags);
  WatchOptions watch_options() const;
  bool stops_on_nonfinite() const { return on_nonfinite != "continue"; }

  std::vector<std::string> watches;
  std::optional<std::string> every;
  std::optional<std::string> steps;
  std::optional<std::string> when;
  std::vector<std::string> phases;
  std::optional<std::string> probe;
  std::vector<std::string> breaks;
  std::vector<std::string> asserts;
  std::optional<std::string> on_nonfinite;
  OutputFlags output;
};

}  // namespace tapdbg
