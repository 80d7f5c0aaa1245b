// What `tapdbg import` turns into, once it has checked its flags.

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <span>

#include "../tapdbg/command.h"
#include "tapdbg/base/error.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/keras/import.h"

namespace tapdbg {
namespace {

constexpr std::array kFatalSignals{SIGSEGV, SIGBUS, SIGFPE, SIGABRT, SIGXCPU};
std::string last_words;

// HDF5 trusts its files: a damaged one can crash it or send it round a loop for ever. Both become the error that it
// should have given.
void survive_hdf5(const std::string& model) {
  last_words = printable(fmt::format("tapdbg: error: {}: is damaged; the HDF5 library failed on it\n", model));
  static std::array<char, 1 << 16> spare_stack;
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_size = spare_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_flags = SA_ONSTACK;
  action.sa_handler = [](int) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, last_words.data(), last_words.size());
    _exit(static_cast<int>(ExitStatus::bad_input));
  };
  for (const int signal : kFatalSignals) sigaction(signal, &action, nullptr);

  // Processor time, a hundred times what a sound file needs.
  struct stat file {};
  rlimit seconds{};
  if (stat(model.c_str(), &file) != 0 || !S_ISREG(file.st_mode) || getrlimit(RLIMIT_CPU, &seconds) != 0) return;
  seconds.rlim_cur = std::min<rlim_t>(seconds.rlim_cur, 10 + (file.st_size >> 18));
  setrlimit(RLIMIT_CPU, &seconds);
}

ModelTranslation read_guarded(const ImportRequest& request) {
  rlimit seconds{};
  getrlimit(RLIMIT_CPU, &seconds);
  survive_hdf5(request.model);
  ModelTranslation model = read_model_file(request);
  setrlimit(RLIMIT_CPU, &seconds);  // Reading the data takes as long as it takes.
  for (const int signal : kFatalSignals) std::signal(signal, SIG_DFL);
  return model;
}

ImportRequest read_request(std::span<char*> words) {
  if (words.size() < 3) throw InputError("this program is a part of tapdbg; run `tapdbg import --help`");
  ImportRequest request{words[1], words[2]};
  for (const std::string_view word : words.subspan(3)) {
    const std::string_view value = word.substr(word.find('=') + 1);
    if (word.starts_with("--data=")) request.data.emplace_back(value);
    if (word.starts_with("--target=")) request.targets.emplace_back(value);
    if (word.starts_with("--loss=")) request.losses.emplace_back(value);
    if (word == "--quiet") set_verbosity(Verbosity::quiet);
  }
  return request;
}

ExitStatus run(std::span<char*> words) {
  try {
    const ImportRequest request = read_request(words);
    std::signal(SIGXFSZ, SIG_IGN);
    write_imported(request, read_guarded(request));
    return ExitStatus::done;
  } catch (const InputError& error) {
    log_error(error.what());
    return ExitStatus::bad_input;
  } catch (const std::bad_alloc&) {
    log_error("out of memory");
  } catch (const std::exception& error) {
    log_error(error.what());
  }
  return ExitStatus::environment_failed;
}

}  // namespace
}  // namespace tapdbg

int main(int count, char** words) {
  // HDF5's clean-up at exit complains aloud after a damaged file, and has nothing to save.
  _exit(static_cast<int>(tapdbg::run({words, static_cast<size_t>(count)})));
}
