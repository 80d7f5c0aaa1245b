#include "tapdbg/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

struct Diagnostics {
  Diagnostics() {
    logger.set_pattern("%n: %v");
    logger.set_level(spdlog::level::debug);
  }

  void write(Verbosity needed, spdlog::level::level_enum level, std::string_view prefix, std::string_view message) {
    if (verbosity < needed) return;
    if (before) before();
    logger.log(level, "{}{}", prefix, printable(message));
  }

  spdlog::logger logger{"tapdbg", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  Verbosity verbosity = Verbosity::normal;
  std::function<void()> before;
};

Diagnostics& diagnostics() {
  static Diagnostics instance;
  return instance;
}

}  // namespace

void set_verbosity(Verbosity verbosity) { diagnostics().verbosity = verbosity; }
Verbosity verbosity() { return diagnostics().verbosity; }
void set_before_logging(std::function<void()> action) { diagnostics().before = std::move(action); }

void log_error(std::string_view message) {
  diagnostics().write(Verbosity::quiet, spdlog::level::err, "error: ", message);
}
void log_warning(std::string_view message) {
  diagnostics().write(Verbosity::quiet, spdlog::level::warn, "warning: ", message);
}
void log_note(std::string_view message) { diagnostics().write(Verbosity::normal, spdlog::level::info, "", message); }
void log_detail(std::string_view message) {
  diagnostics().write(Verbosity::verbose, spdlog::level::debug, "", message);
}

}  // namespace tapdbg
