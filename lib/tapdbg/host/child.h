#pragma once

#include <sys/types.h>

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace tapdbg {

// A process that talks over its descriptor 3, prints to this one's standard error, and does not outlive this one.
class Child {
 public:
  // Start it from a thread that lasts: Linux ties its life to the thread, not the process.
  explicit Child(std::vector<std::string> command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // These throw an EnvironmentError that says how the child ended, if it has.
  void send(std::span<const std::byte> bytes);
  void receive(std::span<std::byte> bytes);

 private:
  // Lets it end by itself for a moment, then ends it and whatever it started. Returns its wait status.
  int finish();
  [[noreturn]] void fail();
  bool has_ended() const;
  // Takes the result of a read or a write. 0 means try again.
  size_t bytes_moved(ssize_t count);

  pid_t process_ = -1;
  int channel_ = -1;
  pid_t watchdog_ = -1;
  int watchdog_pipe_ = -1;
};

}  // namespace tapdbg
