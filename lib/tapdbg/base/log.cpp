#include "tapdbg/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <array>

#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

// By Verbosity.
constexpr std::array kLogLevels{spdlog::level::warn, spdlog::level::info, spdlog::level::debug};

// A message may quote a huge input. Its place is at the start, and its advice at the end.
std::string without_middle(std::string_view text, size_t longest) {
  if (text.size() <= longest) return std::string(text);
  const auto boundary = [&](size_t at) {
    for (int i = 0; i < 3 && utf8_length(text.substr(at)) == 0; ++i) ++at;
    return at;
  };
  const size_t head = boundary(longest / 3);
  const size_t tail = boundary(text.size() - longest / 3);
  return fmt::format("{} [{} bytes left out] {}", text.substr(0, head), tail - head, text.substr(tail));
}

struct Diagnostics {
  Diagnostics() { logger.set_pattern("%n: %v"); }

  void write(spdlog::level::level_enum level, std::string_view prefix, std::string_view message) {
    constexpr size_t kLongestLine = 900;
    constexpr size_t kLongestMessage = 9000;
    if (!logger.should_log(level)) return;
    if (before) before();
    std::vector<std::string> lines = split_at(message, '\n');
    for (std::string& line : lines) line = without_middle(line, kLongestLine);
    logger.log(level, "{}{}", prefix, printable(without_middle(join(lines, "\n"), kLongestMessage)));
  }

  spdlog::logger logger{"tapdbg", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  std::function<void()> before;
};

Diagnostics& diagnostics() {
  static Diagnostics instance;
  return instance;
}

}  // namespace

void set_verbosity(Verbosity verbosity) {
  diagnostics().logger.set_level(kLogLevels.at(static_cast<size_t>(verbosity)));
}

Verbosity verbosity() {
  return static_cast<Verbosity>(std::ranges::find(kLogLevels, diagnostics().logger.level()) - kLogLevels.begin());
}

void set_before_logging(std::function<void()> action) { diagnostics().before = std::move(action); }

void log_error(std::string_view message) { diagnostics().write(spdlog::level::err, "error: ", message); }
void log_warning(std::string_view message) { diagnostics().write(spdlog::level::warn, "warning: ", message); }
void log_note(std::string_view message) { diagnostics().write(spdlog::level::info, "", message); }
void log_detail(std::string_view message) { diagnostics().write(spdlog::level::debug, "", message); }

}  // namespace tapdbg
