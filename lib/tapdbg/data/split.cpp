#include "tapdbg/data/split.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "tapdbg/base/error.h"
#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/random.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

// Every unshuffled pass is the same one.
bool same_order(Order a, Order b) { return a.shuffled == b.shuffled && (!a.shuffled || a.epoch == b.epoch); }

class SplitDataset : public Dataset {
 public:
  explicit SplitDataset(std::shared_ptr<const Split> split)
      : split_(std::move(split)),
        format_(split_->scan->files().format()),
        size_(std::count(split_->chosen.begin(), split_->chosen.end(), true)) {}

  int64_t size() const final { return size_; }
  std::span<const Field> fields() const final { return split_->encoding.fields; }

  Source locate(int64_t row, std::optional<Cell> cell) const final {
    if (!cell || cell->field >= fields().size()) return split_->scan->locate(row, std::nullopt);
    return split_->scan->locate(row_of(row, *cell), split_->encoding.stored_cell(*cell));
  }

  std::unique_ptr<SourceReader> open_sources() const final { return split_->scan->open_sources(); }

  int64_t row_of(int64_t row, Cell cell) const final {
    return cell.field < fields().size() ? row + split_->encoding.rows_after(cell) : row;
  }

 protected:
  void require_within(int64_t first, int64_t count) const {
    if (first < 0 || count < 0 || count > size_ - first) throw std::out_of_range("a batch reaches past the data");
  }

  std::shared_ptr<const Split> split_;
  RowFormat format_;
  int64_t size_;
};

// All rows are in memory, and a shuffled pass is any permutation of them.
class HeldDataset final : public SplitDataset {
 public:
  explicit HeldDataset(std::shared_ptr<const Split> split)
      : SplitDataset(std::move(split)), random_(split_->seed, "shuffle") {
    in_order_.reserve(size_);
    for (int64_t position = 0; position < split_->scan->rows(); ++position)
      if (split_->chosen[position]) in_order_.push_back(position);
    shuffled_.reserve(size_);
  }

  void read(Order order, int64_t first, int64_t count, const BatchBuffers& out) override {
    require_within(first, count);
    if (order.shuffled && shuffled_epoch_ != order.epoch) {
      shuffled_ = in_order_;
      random_.shuffle(shuffled_, order.epoch);
      shuffled_epoch_ = order.epoch;
    }
    const auto rest = std::span(order.shuffled ? shuffled_ : in_order_).subspan(first);
    const auto positions = rest.first(count);
    split_->encoding.encode(format_, split_->scan->stored(), positions, out);
    prefetch_rows(format_, split_->scan->stored(), rest.subspan(count, std::min(count, std::ssize(rest) - count)));
    if (out.rows != nullptr) std::ranges::copy(positions, out.rows);
  }

 private:
  RandomStream random_;
  std::vector<int64_t> in_order_;
  std::vector<int64_t> shuffled_;
  std::optional<int64_t> shuffled_epoch_;
};

// A pass takes the files in shuffled order, cuts their rows into windows of equal size, and shuffles each window.
// Unlike a buffer that is topped up row by row, a window owes nothing to the ones before it, so any can be loaded.
class StreamedDataset final : public SplitDataset {
 public:
  explicit StreamedDataset(std::shared_ptr<const Split> split)
      : SplitDataset(std::move(split)),
        scan_(*split_->scan),
        window_size_(std::max<int64_t>(1, std::min<int64_t>(size_, split_->window_bytes / bytes_per_row(format_)))) {
    const auto chosen = split_->chosen.begin();
    for (size_t file = 0; file < scan_.files().file_count(); ++file)
      file_sizes_.push_back(std::count(chosen + scan_.start_of(file), chosen + scan_.start_of(file + 1), true));
  }

  void read(Order order, int64_t first, int64_t count, const BatchBuffers& out) override {
    require_within(first, count);
    for (int64_t done = 0; done < count;) {
      const int64_t window = (first + done) / window_size_;
      if (window_ != window || !same_order(order, order_)) load(order, window);
      const int64_t offset = (first + done) % window_size_;
      const auto slots = std::span(slots_).subspan(offset, std::min(count - done, window_size_ - offset));
      split_->encoding.encode(format_, rows_.data(), slots, out, done);
      if (out.rows != nullptr)
        std::ranges::transform(slots, out.rows + done, [&](int64_t slot) { return positions_[slot]; });
      done += std::ssize(slots);
    }
  }

 private:
  void load(Order order, int64_t window) {
    window_.reset();  // Until it is whole, as an interrupt may come first.
    if (files_.empty() || !same_order(order, order_)) arrange_files(order);
    const int64_t count = std::min(window_size_, size_ - window * window_size_);
    if (rows_.data() == nullptr) rows_.resize(window_size_ * format_.stride);
    positions_.clear();
    positions_.reserve(window_size_);
    while (std::ssize(positions_) < count) {
      const int64_t sample = window * window_size_ + std::ssize(positions_);
      const size_t turn = std::ranges::upper_bound(file_starts_, sample) - file_starts_.begin() - 1;
      take(files_[turn], sample - file_starts_[turn],
           std::min(count - std::ssize(positions_), file_starts_[turn + 1] - sample));
    }
    slots_.resize(count);
    std::iota(slots_.begin(), slots_.end(), 0);
    if (order.shuffled)
      RandomStream(split_->seed, fmt::format("shuffle window {}", window)).shuffle(slots_, order.epoch);
    window_ = window;
  }

  void arrange_files(Order order) {
    order_ = order;
    files_.resize(file_sizes_.size());
    std::iota(files_.begin(), files_.end(), 0);
    if (order.shuffled) RandomStream(split_->seed, "shuffle files").shuffle(files_, order.epoch);
    file_starts_.assign(1, 0);
    for (const int64_t file : files_) file_starts_.push_back(file_starts_.back() + file_sizes_[file]);
  }

  // Adds chosen rows [first, first + count) of a file to the window.
  void take(int64_t file, int64_t first, int64_t count) {
    // A failure leaves no cursor behind whose position is unknown.
    Place at = std::move(place_);
    if (!at.cursor || at.file != file || at.chosen > first) at = {scan_.files().open(file), file, scan_.start_of(file)};
    const std::vector<bool>& chosen = split_->chosen;
    while (count > 0) {
      int64_t begin = at.position;
      for (; at.chosen < first || !chosen[begin]; ++begin) at.chosen += chosen[begin] ? 1 : 0;
      int64_t end = begin + 1;
      while (end - begin < count && chosen[end]) ++end;
      float* out = rows_.data() + positions_.size() * format_.stride;
      at.cursor->skip(begin - at.position);
      at.cursor->read(out, end - begin);
      for (int64_t position = begin; position < end; ++position) positions_.push_back(position);
      at.position = end;
      at.chosen += end - begin;
      count -= end - begin;
    }
    place_ = std::move(at);
  }

  // Where the one open file stands.
  struct Place {
    std::unique_ptr<RowCursor> cursor;
    int64_t file = 0;
    int64_t position = 0;
    int64_t chosen = 0;  // Rows of this split that it has passed.
  };

  const Scan& scan_;
  int64_t window_size_;
  std::vector<int64_t> file_sizes_;  // In chosen rows.

  Order order_;
  std::vector<int64_t> files_;        // In the order of this pass.
  std::vector<int64_t> file_starts_;  // The sample of the pass at which each of those starts.
  Place place_;

  std::optional<int64_t> window_;
  RowStore rows_;
  std::vector<int64_t> positions_;  // Of each row of the window.
  std::vector<int64_t> slots_;      // The window's order.
};

}  // namespace

std::vector<bool> hold_out_rows(std::vector<bool>& chosen, HoldOut hold_out, uint64_t seed) {
  const int64_t total = std::count(chosen.begin(), chosen.end(), true);
  // Keras's validation_split rounds so.
  int64_t wanted = total - static_cast<int64_t>(std::floor(static_cast<double>(total) * (1.0 - hold_out.fraction)));
  if (wanted == 0 || wanted == total)
    throw InputError("data.validation: {} of {} leaves none for {}; change the fraction, or add rows",
                     hold_out.fraction, counted(total, "row"), wanted == 0 ? "validation" : "training");
  const RandomStream random(seed, "validation split");
  std::vector<bool> held(chosen.size());
  int64_t seen = 0;
  for (size_t position = 0; position < chosen.size(); ++position) {
    if (position % 65536 == 0) check_interrupt();
    if (!chosen[position]) continue;
    // Taking each row with the chance wanted / left makes every subset as likely, and needs no list of the rows.
    const int64_t left = total - seen;
    if (hold_out.last ? left <= wanted : static_cast<int64_t>(random.below(left, 0, seen)) < wanted) {
      held[position] = true;
      chosen[position] = false;
      --wanted;
    }
    ++seen;
  }
  return held;
}

std::unique_ptr<Dataset> open_split(std::shared_ptr<const Split> split) {
  if (split->scan->stored() != nullptr) return std::make_unique<HeldDataset>(std::move(split));
  return std::make_unique<StreamedDataset>(std::move(split));
}

}  // namespace tapdbg
