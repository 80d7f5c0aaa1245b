#include "tapdbg/host/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "tapdbg/base/error.h"
#include "tapdbg/base/interrupt.h"

namespace tapdbg {
namespace {

constexpr int kChannel = 3;
constexpr int kCannotStart = 127;

[[noreturn]] void become(std::vector<char*>& arguments, int channel, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(kCannotStart);
  setpgid(0, 0);  // Ctrl-C is for the parent to handle, and the group is how its own children are found.
  dup2(channel, kChannel);
  fcntl(kChannel, F_SETFD, 0);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  execvp(arguments[0], arguments.data());
  _exit(kCannotStart);
}

}  // namespace

Child::Child(std::vector<std::string> command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::array<int, 2> ends{};
  const pid_t parent = getpid();
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0 || (process_ = fork()) < 0)
    throw EnvironmentError("{} cannot be started: {}", command[0], std::strerror(errno));
  if (process_ == 0) become(arguments, ends[1], parent);
  close(ends[1]);
  channel_ = ends[0];
}

Child::~Child() {
  if (process_ > 0) finish();
}

int Child::finish() {
  close(std::exchange(channel_, -1));
  constexpr int kMillisecondsOfGrace = 1000;
  siginfo_t ended{};
  for (int waited = 0; waited < kMillisecondsOfGrace && !interrupt_pending(); ++waited) {
    if (waitid(P_PID, process_, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid != 0) break;
    usleep(1000);
  }
  kill(-process_, SIGKILL);
  kill(process_, SIGKILL);
  int status = 0;
  while (waitpid(process_, &status, 0) < 0 && errno == EINTR) continue;
  process_ = -1;
  return status;
}

void Child::fail() {
  if (process_ < 0) throw EnvironmentError("has ended");
  const int status = finish();
  if (WIFSIGNALED(status))
    throw EnvironmentError("was ended by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  if (WEXITSTATUS(status) == kCannotStart) throw EnvironmentError("could not be started");
  throw EnvironmentError("exited with status {}", WEXITSTATUS(status));
}

void Child::send(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::send(channel_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) fail();
    if (count > 0) bytes = bytes.subspan(count);
  }
}

void Child::receive(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    check_interrupt();
    const ssize_t count = read(channel_, bytes.data(), bytes.size());
    if (count == 0 || (count < 0 && errno != EINTR)) fail();
    if (count > 0) bytes = bytes.subspan(count);
  }
}

}  // namespace tapdbg
