#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tapdbg {

enum class ExitStatus { done = 0, check_failed = 1, bad_input = 2, environment_failed = 3 };

// A flag, or a positional argument if its name has no dash. Commands describe their flags as data, so that one file
// pays for CLI11's headers, and help, the man page and shell completion cannot disagree.
struct Flag {
  using Target = std::variant<bool*, std::optional<std::string>*, std::optional<int64_t>*, std::vector<std::string>*>;

  std::string_view names;       // "--out", "-o,--output" or "CONFIG".
  std::string_view value_name;  // "FILE"; "text|jsonl" lists the only choices. Empty for a switch or a positional.
  std::string_view help;
  Target target;  // A vector makes it repeatable.
  bool required = false;
  bool only_once = false;  // Otherwise the last of several counts.
};

inline Flag quiet_flag(bool& quiet) { return {"--quiet", "", "Say nothing but warnings and errors", &quiet}; }

// A second one looks like a second probe, so it may not replace the first in silence.
inline Flag probe_flag(std::string_view help, std::optional<std::string>& rows) {
  return {"--probe", "ROWS", help, &rows, false, true};
}

// One subcommand: flags in, library calls, status out.
class Command {
 public:
  struct About {
    std::string_view name;
    std::string_view summary;
    std::vector<std::string_view> examples;  // Whole command lines.
  };

  virtual ~Command() = default;
  virtual About about() const = 0;
  virtual std::vector<Flag> flags() = 0;
  // Called once the flags have been stored in their targets.
  virtual ExitStatus run() = 0;
};

// Each is defined in the file of its name.
std::unique_ptr<Command> train_command();
std::unique_ptr<Command> list_command();
std::unique_ptr<Command> eval_command();
std::unique_ptr<Command> rows_command();
std::unique_ptr<Command> replay_command();
std::unique_ptr<Command> debug_command();
std::unique_ptr<Command> diff_command();
std::unique_ptr<Command> doctor_command();
std::unique_ptr<Command> report_command();
std::unique_ptr<Command> capture_command();
std::unique_ptr<Command> init_command();
std::unique_ptr<Command> import_command();
std::unique_ptr<Command> generate_command();

}  // namespace tapdbg
