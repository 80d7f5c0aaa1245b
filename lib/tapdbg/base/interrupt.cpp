#include "tapdbg/base/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <ctime>

namespace tapdbg {
namespace {

std::atomic<int> pending_signal{0};
std::atomic<std::time_t> pending_since{0};

void mark_interrupt(int signal) {
  // `timeout` and shells often send a signal twice in a row, and that is not impatience.
  constexpr std::time_t kPatienceSeconds = 2;
  const std::time_t now = std::time(nullptr);
  if (pending_signal.exchange(signal) == 0) {
    pending_since = now;
    alarm(1);  // Ends a read that began just after its caller had checked.
  } else if (now - pending_since >= kPatienceSeconds) {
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
  action.sa_handler = [](int) {};
  sigaction(SIGALRM, &action, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

void check_interrupt() {
  if (const int signal = pending_signal.load(std::memory_order_relaxed)) throw Interrupted{signal};
}

bool interrupt_pending() { return pending_signal != 0; }

void clear_interrupt() {
  alarm(0);
  pending_signal = 0;
}

}  // namespace tapdbg
