#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "tapdbg/output/histogram.h"
#include "tapdbg/output/line_file.h"
#include "tapdbg/output/record_batch.h"
#include "tapdbg/output/screen.h"
#include "tapdbg/output/sinks.h"

namespace tapdbg {
namespace {

// The caller only copies events into a ring of batches. A batch is sealed when it is full or has waited long enough,
// formatted by whichever thread has nothing better to do, and written in order by the writer thread. The first few
// events are written on the spot, so a short run never pays for that thread.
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
  }

  bool closed() const override { return closed_.load(std::memory_order_relaxed); }

 private:
  using Lock = std::unique_lock<std::mutex>;
  static constexpr size_t kBatches = 8;
  static constexpr auto kLongestWait = std::chrono::milliseconds(20);
  static constexpr int64_t kCostOfThread = 16384;  // These two in floats formatted.
  static constexpr int64_t kCostOfWrite = 64;

  struct Slot {
    RecordBatch batch;
    bool formatted = false;
  };
  Slot& slot(uint64_t number) { return slots_[number % kBatches]; }

  void add(const Piece& piece, const TensorEvent& event) {
    Lock lock(mutex_);
    if (!writer_.joinable()) start_writer_if_worthwhile(piece);
    while (sealed_ - written_ == kBatches) help_or_wait(lock);
    throw_failure();
    RecordBatch& batch = slot(sealed_).batch;
    batch.add(piece, event, histogram_);
    if (!writer_.joinable()) {
      batch.format();
      send(batch.text(), lock);
      throw_failure();
    } else if (batch.full()) {
      ++sealed_;
      lock.unlock();
      changed_.notify_all();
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
      if (slot(written_).formatted) {
        send(slot(written_).batch.text(), lock);
        slot(written_++).formatted = false;
        changed_.notify_all();
      } else if (claimed_ < sealed_) {
        format_next(lock);
      } else if (changed_.wait_for(lock, kLongestWait) == std::cv_status::timeout) {
        seal_unless_empty();
      }
    }
  }

  void seal_unless_empty() {
    if (sealed_ - written_ < kBatches && !slot(sealed_).batch.empty()) ++sealed_;
  }

  void format_next(Lock& lock) {
    Slot& claimed = slot(claimed_++);
    lock.unlock();
    claimed.batch.format();
    lock.lock();
    claimed.formatted = true;
    changed_.notify_all();
  }

  void help_or_wait(Lock& lock) { claimed_ < sealed_ ? format_next(lock) : changed_.wait(lock); }

  void drain(Lock& lock) {
    seal_unless_empty();
    while (written_ < sealed_) help_or_wait(lock);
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
