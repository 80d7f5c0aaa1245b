#pragma once

namespace tapdbg {

// Thrown by check_interrupt. It is no std::exception, so that code which handles errors lets it pass.
struct Interrupted {
  int signal;
};

// From now on SIGINT and SIGTERM only leave a mark, and a closed pipe or a file-size limit is a failed write.
// A signal that comes seconds after an unanswered one ends the process at once.
void catch_interrupts();

// Long loops call this wherever stopping leaves every file whole. Once marked, it throws in every thread that asks.
void check_interrupt();
bool interrupt_pending();
void clear_interrupt();

// Linux gives a signal to any one thread. While this lives, an interrupt also wakes the thread that made it from a
// blocking call, several times a second. It serves one thread at a time.
class WakeOnInterrupt {
 public:
  WakeOnInterrupt();
  WakeOnInterrupt(const WakeOnInterrupt&) = delete;
  WakeOnInterrupt& operator=(const WakeOnInterrupt&) = delete;
  ~WakeOnInterrupt();
};

}  // namespace tapdbg
