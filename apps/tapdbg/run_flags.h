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

  // `path`, or the config in that folder, as `capture` and `import` write one; or else ./tapdbg.json; or else the Iris
  // example, unless that is not `allowed`.
  static std::string config_path(const std::optional<std::string>& path, bool example_allowed = true);
  // --set, --epochs and --seed, each as KEY=VALUE.
  std::vector<std::string> all_settings() const;
  // With those applied.
  Config changed(Config config) const;
  // Starts the Python child, if there are functions.
  EngineOptions engine_options() const;
  // These flags as they would be typed again, each after a space.
  std::string retyped() const;
  std::string retyped_functions() const;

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

// The argument that RunFlags::config_path takes.
inline Flag config_argument(std::string_view name, std::optional<std::string>& path) {
  return {name, "", "Default: ./tapdbg.json, or else the Iris example", &path};
}

// One word for a shell.
std::string shell_quoted(const std::string& word);

}  // namespace tapdbg
