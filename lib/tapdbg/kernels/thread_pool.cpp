#include "tapdbg/kernels/thread_pool.h"

#include <hwy/cache_control.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "tapdbg/base/buffer.h"
#include "tapdbg/kernels/flush_subnormals.h"

namespace tapdbg {
namespace {

// The next job is usually a microsecond away, so a waiting thread spins. After that it offers its core to others.
constexpr int kSpinsBeforeYielding = 512;
constexpr int kSpinsBeforeSleeping = 2500;

void spin_once(int spins) {
  if (spins < kSpinsBeforeYielding) {
    hwy::Pause();
  } else {
    std::this_thread::yield();
  }
}

}  // namespace

class ThreadPool::Worker {
 public:
  Worker() : thread_([this] { work_loop(); }) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    set_state(State::stopping);
    thread_.join();
  }

  void offer(const Task& task) {
    task_ = task;
    set_state(State::offered);
  }

  // Waits for the task. If the worker has not begun it, perhaps for lack of a core, the caller runs it instead.
  void finish() {
    if (claim(State::idle)) return task_.run();
    for (int spins = 0; state_.load(std::memory_order_acquire) != State::idle; spins += spins < kSpinsBeforeYielding)
      spin_once(spins);
  }

 private:
  enum class State { idle, offered, running, stopping };

  bool claim(State next) {
    State expected = State::offered;
    return state_.load(std::memory_order_relaxed) == expected && state_.compare_exchange_strong(expected, next);
  }

  void set_state(State state) {
    state_ = state;
    if (!asleep_) return;
    const std::scoped_lock lock(mutex_);
    asleep_ = false;
    wakeup_.notify_one();
  }

  void sleep() {
    std::unique_lock lock(mutex_);
    asleep_ = true;
    if (state_ == State::idle) wakeup_.wait(lock, [this] { return !asleep_; });
    asleep_ = false;
  }

  void work_loop() {
    const FlushSubnormals flush;
    for (int spins = 0; state_.load(std::memory_order_relaxed) != State::stopping; ++spins) {
      if (claim(State::running)) {
        task_.run();
        state_.store(State::idle, std::memory_order_release);
        spins = 0;
      } else if (spins < kSpinsBeforeSleeping) {
        spin_once(spins);
      } else {
        sleep();
        spins = 0;
      }
    }
  }

  alignas(Buffer::kAlignment) std::atomic<State> state_{State::idle};
  std::atomic<bool> asleep_{false};
  Task task_{};
  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::thread thread_;
};

ThreadPool::ThreadPool(int threads) : threads_(threads), queues_(threads) {}
ThreadPool::~ThreadPool() = default;

void ThreadPool::distribute(const Task& whole, int64_t grain, int64_t parts) {
  const int64_t grains = (whole.last + grain - 1) / grain;
  parts = std::min(parts, grains);
  while (std::ssize(workers_) < parts - 1) workers_.push_back(std::make_unique<Worker>());
  const auto part = [&](int64_t i) {
    const auto boundary = [&](int64_t j) { return std::min(whole.last, (grains * j + parts - 1) / parts * grain); };
    return Task{whole.call, whole.work, boundary(i), boundary(i + 1)};
  };
  for (int64_t i = 1; i < parts; ++i) workers_[i - 1]->offer(part(i));
  part(0).run();
  for (int64_t i = 1; i < parts; ++i) workers_[i - 1]->finish();
}

float* thread_scratch() {
  struct alignas(Buffer::kAlignment) Scratch {
    std::array<float, kScratchFloats> floats;
  };
  // Not zeroed, so a small model touches few of its pages.
  thread_local const std::unique_ptr<Scratch> scratch = std::make_unique_for_overwrite<Scratch>();
  return scratch->floats.data();
}

}  // namespace tapdbg
