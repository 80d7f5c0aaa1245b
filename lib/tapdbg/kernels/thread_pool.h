#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

namespace tapdbg {

// Splits short jobs among threads that wait by spinning, and give way when the cores are wanted elsewhere.
class ThreadPool {
 public:
  // Counts the caller. The others start with the first job that is worth splitting.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // Calls `work(first, last)` on ranges that cover [0, count), each starting at a multiple of `grain`. `cost` is a
  // rough count of processor cycles for the whole job, and decides how many threads pay. `work` may throw only if
  // `count` is at most `grain`, since it then runs on the caller.
  template <typename Work>
  void split(int64_t count, int64_t grain, int64_t cost, const Work& work) {
    if (threads_ == 1 || !is_worth_splitting(count, grain, cost)) return work(0, count);
    const auto call = [](const void* self, int64_t first, int64_t last) {
      (*static_cast<const Work*>(self))(first, last);
    };
    distribute({call, &work, 0, count}, grain, std::min<int64_t>(threads_, cost / kMinCyclesPerThread));
  }

  int threads() const { return threads_; }

  static bool is_worth_splitting(int64_t count, int64_t grain, int64_t cost) {
    return cost >= 2 * kMinCyclesPerThread && count > grain;
  }

 private:
  static constexpr int64_t kMinCyclesPerThread = 1500;

  struct Task {
    void (*call)(const void* work, int64_t first, int64_t last);
    const void* work;
    int64_t first;
    int64_t last;

    void run() const { call(work, first, last); }
  };
  class Worker;

  void distribute(const Task& whole, int64_t grain, int64_t parts);

  int threads_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

// Working memory of the calling thread, for the length of one kernel.
inline constexpr int64_t kScratchFloats = 350 * 1024;
float* thread_scratch();

}  // namespace tapdbg
