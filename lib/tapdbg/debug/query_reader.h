#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tapdbg/record/run.h"
#include "tapdbg/watch/event.h"
#include "tapdbg/watch/tap.h"

namespace tapdbg {

// The graph of a training step, or of a validation batch.
std::unique_ptr<StepGraph> build_at(Trainer& trainer, const Moment& moment);

// Brings the trainer to where Trainer::dry_run sees that moment.
void seek_for_dry_run(Run& run, const Moment& moment);

// The step to run from, for the history functions to give at `step` what they would in an unbroken run.
int64_t history_start(Run& run, std::span<const Query> queries, int64_t step);

// Reads queries at any moment of a run, as a watch would have seen them. Going forward, it carries its history on.
class QueryReader {
 public:
  QueryReader(Run& run, std::vector<Query> queries) : run_(run), queries_(std::move(queries)) {}

  const Run& run() const { return run_; }
  const std::vector<Query>& queries() const { return queries_; }

  void read(const Moment& moment);
  // Of the latest read. Null for a query that needs an epoch's means, unless an epoch ended there.
  const TensorView* value(size_t query) const;

 private:
  void read_validation(const Moment& moment);
  bool finish_epoch();

  Run& run_;
  std::vector<Query> queries_;
  std::optional<Tap> tap_;
  std::optional<int64_t> remembered_;  // The last step in the tap's history.
  Phase phase_ = Phase::train;
  bool has_means_ = false;
};

}  // namespace tapdbg
