#include "tapdbg/plan/sweeps.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "tapdbg/graph/op.h"

namespace tapdbg {
namespace {

// All sizes count floats.
constexpr int64_t kFewestRows = 8;
constexpr int64_t kLargeValue = 4096;             // Smaller ones stay in cache anyway.
constexpr double kUsualChunk = 16 * 1024;         // Of the largest value. Several fit the second cache.
constexpr double kLargestChunk = 96 * 1024;       // Beyond this, a sweep gains nothing.
constexpr int64_t kMostPutOff = 2 * 1024 * 1024;  // Values that stay in memory until the sweep is over.
constexpr int64_t kMostShared = 1024 * 1024;      // Weights, which every chunk reads.

// Into how many rows a value and one of its inputs can be cut, so that each row needs only its own.
int64_t common_rows(Expr node, size_t input) {
  if (!node->op->map()) {
    const Rows rows = node->op->rows();
    return rows.needs_whole(input) ? 1 : rows.count;
  }
  const Shape& from = node->inputs[input].shape();
  const int64_t added = node.rank() - std::ssize(from);
  int64_t count = 1;
  for (int64_t axis = 0; axis < node.rank() && node.shape()[axis] == (axis < added ? 1 : from[axis - added]); ++axis)
    count *= node.shape()[axis];
  return count;
}

// What some stages ask of a sweep.
struct Demands {
  int64_t rows = 0;        // It must divide this. Any number divides 0.
  double least_share = 0;  // Of the rows, in one chunk.
  int64_t largest = 0;

  Demands with(const Demands& other) const {
    return {std::gcd(rows, other.rows), std::max(least_share, other.least_share), std::max(largest, other.largest)};
  }
  bool can_be_met() const {
    return rows >= kFewestRows &&
           std::max(least_share, 1 / static_cast<double>(rows)) * static_cast<double>(largest) <= kLargestChunk;
  }
  int64_t rows_at_once() const {
    const double share = std::max(least_share, kUsualChunk / static_cast<double>(largest));
    return std::lround(std::ceil(std::min(1.0, share) * static_cast<double>(rows)));
  }
};

// Takes the stages in order. One that cannot join the open sweep goes before it if it may, or else is put off until
// after it. The sweep ends when a large value needs one that was put off.
class SweepFormer {
 public:
  explicit SweepFormer(Schedule& schedule)
      : schedule_(schedule), stages_(std::exchange(schedule.stages, {})), turns_(stages_.size(), Turn::done) {
    for (size_t stage = 0; stage < stages_.size(); ++stage) add(stage);
    close();
  }

 private:
  enum class Turn : uint8_t { done, in_sweep, put_off };

  // A stage, and how it stands to the open sweep.
  struct Candidate {
    Demands demands;
    Turn latest_input = Turn::done;
    int64_t common_rows = 0;  // With its inputs in the sweep.
    int64_t from_sweep = 0;   // The sizes of those,
    int64_t shared = 0;       // and of those that it needs whole.
    bool keeps_its_turn = false;
  };

  Candidate examine(const Schedule::Stage& stage) const {
    Candidate found;
    const Expr first = schedule_.values[stage.values[0]].node;
    // A loop writes whole vectors.
    const Rows rows = stage.elementwise ? Rows{first.size() % kWidestVector == 0 ? first.size() / kWidestVector : 1}
                                        : first->op->rows();
    const int64_t count = stage.constant || first.size() == 0 ? 1 : rows.count;
    found.demands = {count, static_cast<double>(rows.fewest) / static_cast<double>(count), first.size()};
    for (const size_t number : stage.values) {
      const Schedule::Value& value = schedule_.values[number];
      if (value.is_update) found.demands.rows = 1;
      found.keeps_its_turn = found.keeps_its_turn || value.is_update || !value.node->op->is_constant();
      for (size_t i = 0; i < value.inputs.size(); ++i) {
        const Schedule::Value& input = schedule_.values[value.inputs[i]];
        const Turn turn = input.stage == Schedule::kNoStage ? Turn::done : turns_[input.stage];
        found.latest_input = std::max(found.latest_input, turn);
        if (turn == Turn::in_sweep) {
          found.common_rows = std::gcd(found.common_rows, common_rows(value.node, i));
          found.from_sweep += input.node.size();
        }
        if (!rows.needs_whole(i)) {
          found.demands.largest = std::max(found.demands.largest, input.node.size());
        } else if (rows.fewest > 1) {
          found.shared += input.node.size();
        }
      }
    }
    return found;
  }

  void add(size_t stage) {
    const Candidate candidate = examine(stages_[stage]);
    const bool may_begin = candidate.demands.can_be_met() && candidate.demands.largest >= kLargeValue;
    const Demands together = demands_.with(candidate.demands).with({candidate.common_rows});
    const bool joins = !sweep_.empty() && candidate.latest_input != Turn::put_off && together.can_be_met() &&
                       (may_begin || candidate.latest_input == Turn::in_sweep) &&
                       shared_ + candidate.shared <= kMostShared;
    if (joins || may_begin) {
      if (!joins) close();
      demands_ = joins ? together : candidate.demands;
      shared_ += candidate.shared;
      turns_[stage] = Turn::in_sweep;
      sweep_.push_back(stage);
    } else if (sweep_.empty() || (candidate.latest_input == Turn::done && !candidate.keeps_its_turn)) {
      emit(stage);
    } else {
      turns_[stage] = Turn::put_off;
      put_off_.push_back(stage);
      waiting_ += candidate.from_sweep;
      if (waiting_ > kMostPutOff) close();
    }
  }

  void emit(size_t stage) {
    turns_[stage] = Turn::done;
    schedule_.stages.push_back(std::move(stages_[stage]));
  }

  void close() {
    if (sweep_.size() > 1) {
      for (const size_t stage : sweep_) stages_[stage].sweep = schedule_.sweeps.size();
      const size_t first = schedule_.stages.size();
      schedule_.sweeps.push_back({first, first + sweep_.size(), demands_.rows, demands_.rows_at_once()});
    }
    for (const size_t stage : std::exchange(sweep_, {})) emit(stage);
    for (const size_t stage : std::exchange(put_off_, {})) emit(stage);
    waiting_ = shared_ = 0;
  }

  Schedule& schedule_;
  std::vector<Schedule::Stage> stages_;
  std::vector<Turn> turns_;
  std::vector<size_t> sweep_;
  std::vector<size_t> put_off_;
  Demands demands_;
  int64_t waiting_ = 0;
  int64_t shared_ = 0;
};

}  // namespace

void form_sweeps(Schedule& schedule) { const SweepFormer former(schedule); }

bool reads_whole(const Schedule::Value& value, size_t input, const Schedule::Sweep& sweep) {
  return common_rows(value.node, input) % sweep.rows != 0;
}

}  // namespace tapdbg
