#include <new>

#include "command_line.h"
#include "commands.h"
#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/log.h"

namespace tapdbg {
namespace {

int failure(ExitStatus status, std::string_view message) {
  log_error(message);
  return static_cast<int>(status);
}

// The one place where errors become a message and a status.
int run_program(std::vector<std::string> words) {
  constexpr int kStatusOfSignal = 128;
  try {
    occupy_standard_descriptors();
    catch_interrupts();
    const std::vector<std::unique_ptr<Command>> commands = all_commands();
    Command* command = parse_command_line(commands, std::move(words));
    return static_cast<int>(command != nullptr ? command->run() : ExitStatus::done);
  } catch (const Interrupted& interrupted) {
    return kStatusOfSignal + interrupted.signal;
  } catch (const InputError& error) {
    return failure(ExitStatus::bad_input, error.what());
  } catch (const std::bad_alloc&) {
    return failure(ExitStatus::environment_failed, "out of memory");
  } catch (const std::exception& error) {
    return failure(ExitStatus::environment_failed, error.what());
  }
}

}  // namespace
}  // namespace tapdbg

int main(int count, char** words) { return tapdbg::run_program({words + 1, words + count}); }
