#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "tapdbg/base/buffer.h"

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

  // Calls `work(first, last, home)` on ranges of `chunk` or a little more, which cover [0, count). Cores that are
  // shared run at unequal speeds, so a thread that has done its own ranges takes the last ones of the others. From
  // `home` on, as many as it is given are the calling thread's own.
  template <typename Work>
  void share(int64_t count, int64_t chunk, int64_t cost, const Work& work) {
    const int64_t threads = std::max<int64_t>(1, std::min({count, int64_t{threads_}, cost / kMinCyclesPerThread}));
    const int64_t each = std::max<int64_t>(1, count / threads / chunk);
    for (int64_t thread = 0; thread < threads; ++thread) queues_[thread].fill(thread * each, each);
    const auto start_of = [&](int64_t number) { return number * count / (threads * each); };
    split(threads, 1, cost, [&](int64_t thread, int64_t) {
      const auto run = [&](int64_t number) { work(start_of(number), start_of(number + 1), start_of(thread * each)); };
      for (int64_t front = thread * each; queues_[thread].left-- > 0; ++front) run(front);
      // With one range each, another's might be longer than the thread's own.
      for (int64_t i = 1; i < threads && each > 1; ++i)
        for (Queue& other = queues_[(thread + i) % threads]; other.left-- > 0;) run(--other.end);
    });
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

  // The numbers of the ranges that are one thread's own.
  struct alignas(Buffer::kAlignment) Queue {
    void fill(int64_t first, int64_t count) {
      left.store(count, std::memory_order_relaxed);
      end.store(first + count, std::memory_order_relaxed);
    }

    std::atomic<int64_t> left;
    std::atomic<int64_t> end;
  };

  void distribute(const Task& whole, int64_t grain, int64_t parts);

  int threads_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<Queue> queues_;
};

// Working memory of the calling thread, for the length of one kernel.
inline constexpr int64_t kScratchFloats = 350 * 1024;
float* thread_scratch();

}  // namespace tapdbg
