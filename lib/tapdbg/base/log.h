#pragma once

#include <functional>
#include <string_view>

namespace tapdbg {

// Diagnostics, all on standard error and made printable. They keep spdlog's headers out of every other file.
enum class Verbosity { quiet, normal, verbose };
void set_verbosity(Verbosity verbosity);
Verbosity verbosity();

void log_error(std::string_view message);
void log_warning(std::string_view message);
void log_note(std::string_view message);    // Hidden by --quiet.
void log_detail(std::string_view message);  // Shown by --verbose.

// Called ahead of each message, so that a progress bar can get out of the way. Empty for none.
void set_before_logging(std::function<void()> action);

}  // namespace tapdbg
