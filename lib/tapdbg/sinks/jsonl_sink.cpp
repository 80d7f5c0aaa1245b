#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "tapdbg/kernels/thread_pool.h"
#include "tapdbg/sinks/line_file.h"
#include "tapdbg/sinks/record_batch.h"
#include "tapdbg/sinks/sinks.h"
#include "tapdbg/terminal/screen.h"
#include "tapdbg/watch/histogram.h"

namespace tapdbg {
namespace {

// The caller only copies events into a ring of batches. A batch is sealed when it is full or has waited long enough,
// formatted, and written in order. That is the writer thread's work, with the caller's help if it falls behind. Where
// the run leaves no core free and no reader can stall it, the run's own threads do it together, every few batches. The
// first few events are written on the spot, so a short run never pays for a thread.
class JsonlSink : public Sink {
 public:
  explicit JsonlSink(const std::optional<std::string>& path) : file_(path) {}

  ~JsonlSink() override {
    if (!writer_.joinable()) return;
    std::unique_lock lock(mutex_);
    drain(lock);
    ending_ = true;
    lock.unlock();
    changed_.notify_all();
    writer_.join();
  }

  void write(const TensorEvent& event) override {
    if (closed()) return;
    Piece piece = whole_piece(event);
    if (event.show.hist) count_in_bins(event.tensor, event.stats, histogram_);
    do {
      piece.count = std::min(piece.total - piece.first, RecordBatch::kMostCellsInPiece);
      add(piece, event);
      piece.first += piece.count;
    } while (piece.first < piece.total);
  }

  void write(const Stop& stop) override {
    flush();
    std::unique_lock lock(mutex_);
    send(stop_record(stop), lock);
    throw_failure();
  }

  void flush() override {
    std::unique_lock lock(mutex_);
    drain(lock);
    throw_failure();
    file_.flush();
  }

  bool closed() const override { return closed_.load(std::memory_order_relaxed); }
  void lend_pool(ThreadPool* pool) override { pool_ = pool; }

 private:
  using Lock = std::unique_lock<std::mutex>;
  static constexpr size_t kBatches = 8;
  static constexpr int64_t kBatchesForPool = 4;
  static constexpr int64_t kCyclesPerBatch = 500'000;
  static constexpr auto kLongestWait = std::chrono::milliseconds(20);  // A record waits at most twice this long.
  static constexpr int64_t kCostOfThread = 16384;                      // These two in floats formatted.
  static constexpr int64_t kCostOfWrite = 64;

  struct Slot {
    RecordBatch batch;
    bool formatted = false;  // And not yet taken to be written.
  };
  Slot& slot(uint64_t number) { return slots_[number % kBatches]; }

  void add(const Piece& piece, const TensorEvent& event) {
    Lock lock(mutex_);
    if (!writer_.joinable()) start_writer_if_worthwhile(piece);
    while (sealed_ - written_ == kBatches) format_or_wait(lock);
    throw_failure();
    RecordBatch& batch = slot(sealed_).batch;
    batch.add(piece, event, histogram_);
    if (!writer_.joinable()) {
      batch.format();
      send(batch.text(), lock);
      throw_failure();
    } else if (batch.full()) {
      ++sealed_;
      const auto waiting = static_cast<int64_t>(sealed_ - claimed_);
      lock.unlock();
      if (pool_ == nullptr || file_.may_stall()) {
        changed_.notify_all();
      } else if (waiting >= kBatchesForPool) {
        pool_->split(waiting, 1, waiting * kCyclesPerBatch, [this](int64_t, int64_t) { write_backlog(); });
      }
    }
  }

  // It leaves no work behind, and the caller is here too, so there is nobody to notify.
  void write_backlog() {
    Lock lock(mutex_);
    while (write_next(lock) || format_next(lock)) {
    }
  }

  void start_writer_if_worthwhile(const Piece& piece) {
    if (cost_so_far_ == 0 && file_.may_reach_screen()) give_up_status_line();
    cost_so_far_ += kCostOfWrite + piece.count;
    if (cost_so_far_ <= kCostOfThread) return;
    try {
      writer_ = std::thread([this] { run_writer(); });
    } catch (const std::system_error&) {  // Out of threads: writing on the spot is only slower.
      cost_so_far_ = 1;
    }
  }

  void run_writer() {
    Lock lock(mutex_);
    while (!ending_) {
      if (write_next(lock) || format_next(lock)) {
        changed_.notify_all();
      } else if (!wait_for_work(lock)) {
        seal_unless_empty();
      }
    }
  }

  // Returns false if nobody has called, and the pool has written nothing either.
  bool wait_for_work(Lock& lock) {
    for (uint64_t before = written_; changed_.wait_for(lock, kLongestWait) == std::cv_status::timeout && !ending_;
         before = written_)
      if (written_ == before) return false;
    return true;
  }

  void seal_unless_empty() {
    if (sealed_ - written_ < kBatches && !slot(sealed_).batch.empty()) ++sealed_;
  }

  // These two return whether there was anything to do.
  bool format_next(Lock& lock) {
    if (claimed_ == sealed_) return false;
    Slot& claimed = slot(claimed_++);
    lock.unlock();
    claimed.batch.format();
    lock.lock();
    claimed.formatted = true;
    return true;
  }

  bool write_next(Lock& lock) {
    Slot& next = slot(written_);
    if (!std::exchange(next.formatted, false)) return false;
    send(next.batch.text(), lock);
    ++written_;
    return true;
  }

  void format_or_wait(Lock& lock) {
    if (!format_next(lock)) return changed_.wait(lock);
    changed_.notify_all();
  }

  void drain(Lock& lock) {
    seal_unless_empty();
    while (written_ < sealed_) format_or_wait(lock);
  }

  // After a failure, or once the reader has gone, text is dropped.
  void send(std::string_view text, Lock& lock) {
    if (failure_ || closed()) return;
    lock.unlock();
    std::exception_ptr failure;
    try {
      closed_ = !file_.write(text);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    failure_ = failure;
  }

  void throw_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  LineFile file_;
  Histogram histogram_{};
  ThreadPool* pool_ = nullptr;
  int64_t cost_so_far_ = 0;
  std::atomic<bool> closed_ = false;

  std::mutex mutex_;  // Guards the rest, but for batches that are sealed: those belong to the thread at work on them.
  std::condition_variable changed_;
  std::array<Slot, kBatches> slots_;
  uint64_t written_ = 0;  // Counts of batches: written <= claimed <= sealed. The one after those sealed is filling.
  uint64_t claimed_ = 0;
  uint64_t sealed_ = 0;
  std::exception_ptr failure_;
  bool ending_ = false;
  std::thread writer_;
};

}  // namespace

std::unique_ptr<Sink> open_jsonl_sink(const std::optional<std::string>& path) {
  return std::make_unique<JsonlSink>(path);
}

}  // namespace tapdbg
