#include "tapdbg/base/interrupt.h"

#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>

namespace tapdbg {
namespace {

std::atomic<int> pending_signal{0};
std::atomic<std::time_t> pending_since{0};
std::atomic<long> waiting_thread{0};

long this_thread_id() { return syscall(SYS_gettid); }

void pass_alarm_on(int) {
  const int error = errno;
  if (const long thread = waiting_thread; thread != 0 && thread != this_thread_id())
    syscall(SYS_tgkill, getpid(), thread, SIGALRM);
  errno = error;
}

void mark_interrupt(int signal) {
  // `timeout` and shells often send a signal twice in a row, and that must not end the process at once.
  constexpr std::time_t kRepeatSeconds = 2;
  const std::time_t now = std::time(nullptr);
  if (pending_signal.exchange(signal) == 0) {
    pending_since = now;
    // Alarms end a read or a write that began just after its caller had checked.
    constexpr itimerval kAlarms{{0, 250'000}, {0, 250'000}};
    setitimer(ITIMER_REAL, &kAlarms, nullptr);
  } else if (now - pending_since >= kRepeatSeconds) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

}  // namespace

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = mark_interrupt;  // No SA_RESTART: a blocked read returns, and its caller checks.
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  action.sa_handler = pass_alarm_on;
  sigaction(SIGALRM, &action, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

void check_interrupt() {
  if (const int signal = pending_signal.load(std::memory_order_relaxed)) throw Interrupted{signal};
}

bool interrupt_pending() { return pending_signal != 0; }

void clear_interrupt() {
  constexpr itimerval kNever{};
  setitimer(ITIMER_REAL, &kNever, nullptr);
  pending_signal = 0;
}

WakeOnInterrupt::WakeOnInterrupt() { waiting_thread = this_thread_id(); }

WakeOnInterrupt::~WakeOnInterrupt() {
  long own = this_thread_id();
  waiting_thread.compare_exchange_strong(own, 0);
}

}  // namespace tapdbg
