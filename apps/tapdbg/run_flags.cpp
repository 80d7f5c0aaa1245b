#include "run_flags.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "tapdbg/base/embedded.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/machine.h"
#include "tapdbg/host/python_host.h"
#include "tapdbg/kernels/kernels.h"
#include "tapdbg/record/folder.h"

namespace tapdbg {

void RunFlags::add_to(std::vector<Flag>& flags) {
  flags.insert(flags.end(),
               {
                   {"--set", "KEY=VALUE", "Change the config, as in optimizer.learning_rate=0.1", &settings},
                   {"--epochs", "N", "Train for N epochs", &epochs},
                   {"--max-steps", "N", "Stop after step N", &max_steps},
                   {"--seed", "N", "The seed of every random draw", &seed},
                   {"--function", "NAME=FILE:FN", "Make a Python function callable in expressions", &functions},
                   {"--threads", "N", "Use at most N threads (default: the usable cores)", &threads},
                   {"--eager", "", "Run one operation at a time; the values are the same", &eager},
                   quiet_flag(quiet),
                   {"--verbose", "", "Say more on standard error", &verbose},
               });
}

void RunFlags::set_verbosity() const {
  if (verbose) tapdbg::set_verbosity(Verbosity::verbose);
  if (quiet) tapdbg::set_verbosity(Verbosity::quiet);
}

std::string RunFlags::config_path(const std::optional<std::string>& path, bool example_allowed) {
  if (path) {
    const std::string inside = std::filesystem::path(*path) / "tapdbg.json";
    const bool is_project = !path->empty() && access(inside.c_str(), F_OK) == 0;
    return is_project && access(RecordingFolder{*path}.manifest().c_str(), F_OK) != 0 ? inside : *path;
  }
  if (faccessat(AT_FDCWD, "tapdbg.json", F_OK, AT_SYMLINK_NOFOLLOW) == 0) return "tapdbg.json";
  if (!example_allowed)
    throw InputError("there is no tapdbg.json in this folder; name a config, or write one with tapdbg init");
  log_note("there is no tapdbg.json here, so this is the embedded Iris example; tapdbg init writes it out");
  return fmt::format("{}iris.json", kExampleFolder);
}

std::vector<std::string> RunFlags::all_settings() const {
  std::vector<std::string> all = settings;
  if (epochs) all.push_back(fmt::format("epochs={}", *epochs));
  if (seed) all.push_back(fmt::format("seed={}", *seed));
  return all;
}

Config RunFlags::changed(Config config) const {
  for (const std::string& setting : all_settings()) config = config.with(setting);
  return config;
}

EngineOptions RunFlags::engine_options() const {
  constexpr int kMostThreads = 1024;
  if (threads && (*threads < 1 || *threads > kMostThreads))
    throw InputError("--threads: found {}, expected a number from 1 to {}", *threads, kMostThreads);
  EngineOptions options{
      .threads = threads ? static_cast<int>(*threads) : usable_cores(), .eager = eager, .max_steps = max_steps};
  log_detail(fmt::format("{} kernels, on up to {} threads", active_kernels().name, options.threads));
  options.host = start_python_host(functions);
  return options;
}

std::string RunFlags::retyped() const {
  std::string text;
  for (const std::string& setting : settings) text += " --set " + shell_quoted(setting);
  if (epochs) text += fmt::format(" --epochs {}", *epochs);
  if (seed) text += fmt::format(" --seed {}", *seed);
  return text + retyped_functions();
}

std::string RunFlags::retyped_functions() const {
  std::string text;
  for (const std::string& function : functions) text += " --function " + shell_quoted(function);
  return text;
}

std::string shell_quoted(const std::string& word) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) ||
           std::string_view("_-./=:,+").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

}  // namespace tapdbg
