#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/debug/break_search.h"
#include "tapdbg/debug/query_reader.h"

namespace tapdbg {

// A place in a run and its forks, with the breaks and watches that have been set. Whatever throws leaves it usable.
class Session {
 public:
  struct BreakOrWatch {
    enum class Kind { breakpoint, watch };
    int64_t number;
    Kind kind;
    std::string text;
  };

  explicit Session(std::unique_ptr<Run> run);

  const Moment& now() const { return now_; }
  int64_t first_step() const { return runs_.front()->first_step(); }
  int64_t last_step() const { return runs_.back()->last_step(); }
  int64_t last_step_up_to(int64_t step) const { return runs_.back()->last_step_up_to(step); }
  // The run, or the fork, that the current step belongs to.
  Run& run() const { return *runs_[run_of(now_.step)]; }

  // As find_step() reads it. A best epoch is sought in the latest fork.
  int64_t step_named(const std::string& text);

  // Each move returns what cut it short. None goes past a non-finite training step.
  std::optional<Stop> go_to(int64_t step);
  std::optional<Stop> go_to_batch(int64_t validation_batch);  // Of this step; 0 is its training batch.
  std::optional<Stop> run_forward();
  std::optional<Stop> run_backward();

  // The current step is the first to run with a KEY=VALUE. Forks at later steps are dropped.
  void fork(std::string_view assignment);

  // A name, an expression or a pattern, read at the current moment.
  std::unique_ptr<QueryReader> read(const std::string& text, const std::string& where) const;
  const QueryReader* read_watches();  // Null if there are none.

  const std::vector<BreakOrWatch>& breaks_and_watches() const { return breaks_and_watches_; }
  // Refuses one that would fail at some step.
  const BreakOrWatch& add(BreakOrWatch::Kind kind, const std::string& text);
  void remove(int64_t number);

 private:
  size_t run_of(int64_t step) const;
  int64_t last_step_of(size_t run) const;
  void arrive(int64_t step, int64_t batch = 0);
  std::optional<Stop> arrive(Stop stop);
  std::optional<Stop> finish_step() const;
  std::vector<std::string> texts_of(BreakOrWatch::Kind kind) const;
  BreakSearch& search_in(size_t run);

  std::vector<std::unique_ptr<Run>> runs_;  // Each takes over from the one before at its own first step.
  Moment now_;
  std::vector<BreakOrWatch> breaks_and_watches_;
  int64_t last_number_ = 0;
  std::optional<BreakSearch> search_;  // These two are kept for the sake of their history.
  std::optional<QueryReader> watches_;
};

}  // namespace tapdbg
