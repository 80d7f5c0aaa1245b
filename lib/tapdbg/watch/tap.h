#pragma once

#include <array>
#include <memory>
#include <vector>

#include "tapdbg/engine/trainer.h"
#include "tapdbg/watch/event.h"
#include "tapdbg/watch/query.h"

namespace tapdbg {

// Reads the values of queries from a trainer's steps. It keeps a program for each variant and each choice of queries
// that it meets, so a step at which little is wanted computes little.
class Tap {
 public:
  Tap(Trainer& trainer, std::vector<Query> queries);
  ~Tap();

  const std::vector<Query>& queries() const { return queries_; }

  // Says whether the next run should compute a query. One with history must be wanted at every step.
  void want(size_t query, bool wanted) { wanted_[query] = wanted ? 1 : 0; }
  // Promises that no more than this will be read of a query, so that its value may not have to be kept.
  void need_only(size_t query, SinkNeeds needs) { needs_[query] = needs; }
  // Compiles now, so that a shape error comes before step 1.
  void prepare(StepVariant variant) { compiled_for(variant, variant.phase == Phase::probe); }

  // As the Trainer's own.
  bool train();
  bool validate(int64_t batch);
  void dry_run(int64_t batch = 0);
  void dry_run_on(Dataset& rows, int64_t first, int64_t count);
  // Computes the per-epoch queries, from the step that train() last ran and the means as they are now.
  void finish_epoch();

  // From the latest run in that phase. A value that was not kept has its shape, and no data.
  const TensorView& value(size_t query, Phase phase = Phase::train) const;
  Stats stats(size_t query, Phase phase = Phase::train) const;
  std::span<const int64_t> outline(size_t query, Phase phase) const;  // Empty if the value was kept.
  bool has_history(size_t query, Phase phase = Phase::train) const;   // False while a prev() in it has no past.
  const Program& program(Phase phase = Phase::train) const;

 private:
  struct Compiled;
  Compiled& compiled_for(StepVariant variant, bool dry = false);
  template <typename Run>
  bool run(Compiled& compiled, const Run& run_program);

  Trainer& trainer_;
  std::vector<Query> queries_;
  std::vector<uint8_t> wanted_;
  std::vector<SinkNeeds> needs_;
  std::vector<std::unique_ptr<Compiled>> compiled_;
  std::array<Compiled*, 3> latest_{};                           // By phase.
  std::array<std::vector<std::vector<History>>, 3> histories_;  // By phase, query and call.
};

}  // namespace tapdbg
