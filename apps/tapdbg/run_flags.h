#pragma once

#include <optional>
#include <string>
#include <vector>

#include "command.h"
#include "tapdbg/engine/trainer.h"

namespace tapdbg {

// The flags of every command that reads a config.
struct RunFlags {
  void add_to(std::vector<Flag>& flags);
  void set_verbosity() const;

  // `path`; or else ./tapdbg.json; or else the Iris example, unless that is not `allowed`.
  static std::string config_path(const std::optional<std::string>& path, bool example_allowed = true);
  // With --set, --epochs and --seed applied.
  Config changed(Config config) const;
  // Starts the Python child, if there are functions.
  EngineOptions engine_options() const;
  // The files that a run reads, which no output may overwrite.
  std::vector<std::string> inputs(const std::string& config_file, const Trainer& trainer) const;
  // These flags as they would be typed again, each after a space.
  std::string retyped() const;

  std::vector<std::string> settings;
  std::optional<int64_t> epochs;
  std::optional<int64_t> max_steps;
  std::optional<int64_t> seed;
  std::optional<int64_t> threads;
  std::vector<std::string> functions;
  bool eager = false;
  bool quiet = false;
  bool verbose = false;
};

// One word for a shell.
std::string shell_quoted(const std::string& word);

}  // namespace tapdbg
