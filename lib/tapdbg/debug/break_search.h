#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/record/run.h"
#include "tapdbg/watch/watcher.h"

namespace tapdbg {

// Finds the steps of a run at which `train --break` would stop. Going forward, it carries its history on.
class BreakSearch {
 public:
  // Refuses an expression that is wrong at any step.
  BreakSearch(Run& run, const std::vector<std::string>& expressions);

  const Run& run() const { return run_; }

  // The first break or non-finite value in the steps from `first` to `last`. `passed` is told of each step before it.
  std::optional<Stop> first_in(int64_t first, int64_t last, const std::function<void(int64_t)>& passed = {});
  // The last break from the run's first step to `last`.
  std::optional<Stop> last_up_to(int64_t last);

 private:
  Run& run_;
  WatchOptions options_;
  std::vector<Query> queries_;
  std::optional<Watcher> watcher_;
  std::optional<int64_t> remembered_;  // The last step in the watcher's history.
};

}  // namespace tapdbg
