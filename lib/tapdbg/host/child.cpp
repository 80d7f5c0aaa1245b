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

[[noreturn]] void exec_command(std::vector<char*>& arguments, int channel, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(kCannotStart);
  setpgid(0, 0);  // Ctrl-C is for the parent to handle, and the group is how its own children are found.
  dup2(channel, kChannel);
  fcntl(kChannel, F_SETFD, 0);
  if (const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC); nothing >= 0) dup2(nothing, STDIN_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  execvp(arguments[0], arguments.data());
  _exit(kCannotStart);
}

// The parent-death signal reaches only the child. This shell waits in the child's group until the parent's end of the
// pipe closes, even by SIGKILL, and then ends whatever the child has started, and itself.
[[noreturn]] void exec_watchdog(pid_t group, int watchdog_pipe) {
  if (setpgid(0, group) != 0) _exit(kCannotStart);
  dup2(watchdog_pipe, STDIN_FILENO);
  fcntl(STDIN_FILENO, F_SETFD, 0);
  execl("/bin/sh", "sh", "-c", "read line; kill -9 0", nullptr);
  _exit(kCannotStart);
}

int reap(pid_t process) {
  kill(process, SIGKILL);
  int status = 0;
  while (waitpid(process, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

}  // namespace

Child::Child(std::vector<std::string> command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::array<int, 2> ends{};
  std::array<int, 2> watchdog_pipe{};
  const pid_t parent = getpid();
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0 ||
      pipe2(watchdog_pipe.data(), O_CLOEXEC) != 0 || (process_ = fork()) < 0)
    throw EnvironmentError("{} cannot be started: {}", command[0], std::strerror(errno));
  if (process_ == 0) exec_command(arguments, ends[1], parent);
  close(ends[1]);
  channel_ = ends[0];
  setpgid(process_, process_);  // Whichever of the two runs first, the group exists for the watchdog to join.
  if ((watchdog_ = fork()) == 0) exec_watchdog(process_, watchdog_pipe[0]);
  close(watchdog_pipe[0]);
  watchdog_pipe_ = watchdog_pipe[1];
  // A wait must end now and then: a signal may have gone to another thread, and a fork may hold a dead child's channel.
  constexpr timeval kLongestWait{.tv_sec = 0, .tv_usec = 100'000};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(channel_, SOL_SOCKET, option, &kLongestWait, sizeof kLongestWait);
}

Child::~Child() {
  if (process_ > 0) finish();
}

bool Child::has_ended() const {
  siginfo_t ended{};
  return process_ < 0 || waitid(P_PID, process_, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid != 0;
}

int Child::finish() {
  close(std::exchange(channel_, -1));
  constexpr int kMillisecondsOfGrace = 1000;
  for (int waited = 0; waited < kMillisecondsOfGrace && !interrupt_pending() && !has_ended(); ++waited) usleep(1000);
  kill(-process_, SIGKILL);
  if (watchdog_ > 0) reap(watchdog_);
  close(watchdog_pipe_);
  return reap(std::exchange(process_, -1));
}

void Child::fail() {
  if (process_ < 0) throw EnvironmentError("has ended");
  const int status = finish();
  if (WIFSIGNALED(status))
    throw EnvironmentError("was ended by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  if (WEXITSTATUS(status) == kCannotStart) throw EnvironmentError("could not be started");
  throw EnvironmentError("exited with status {}", WEXITSTATUS(status));
}

size_t Child::bytes_moved(ssize_t count) {
  if (count > 0) return count;
  if (count == 0 || (errno != EINTR && errno != EAGAIN) || has_ended()) fail();
  return 0;
}

void Child::send(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    check_interrupt();
    bytes = bytes.subspan(bytes_moved(::send(channel_, bytes.data(), bytes.size(), MSG_NOSIGNAL)));
  }
}

void Child::receive(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    check_interrupt();
    bytes = bytes.subspan(bytes_moved(read(channel_, bytes.data(), bytes.size())));
  }
}

}  // namespace tapdbg
