#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "tapdbg/plan/plan.h"

namespace tapdbg {

// Computes some nodes of a step again, with other values put in the place of others. The step's inputs must hold a
// batch. It changes no state.
class Experiment {
 public:
  Experiment(ThreadPool& pool, std::vector<Expr> outputs, const std::vector<Expr>& replaced);

  // Each starts with the value that it has in the step.
  Tensor& replaced(size_t i) { return replaced_[i]; }
  const Tensor& original(size_t i) const { return originals_[i]; }
  const std::vector<TensorView>& run();

 private:
  ThreadPool& pool_;
  std::vector<Tensor> originals_;
  std::vector<Tensor> replaced_;
  std::optional<Plan> plan_;
};

// Which elements of some nodes move, in each of up to 32 runs that disturb others.
class Influence {
 public:
  // `disturb` gets each of `sources` as it was, to change for the run of that number. `held` stay as they were.
  using Disturb = std::function<void(int run, size_t source, Tensor& value)>;
  Influence(ThreadPool& pool, const std::vector<Expr>& watched, std::vector<Expr> sources,
            const std::vector<Expr>& held, int runs, const Disturb& disturb);

  // For each element, a bit for each run that moved it by more than rounding does. Empty if it was not watched.
  const std::vector<uint32_t>& moves(Expr node) const;

 private:
  std::unordered_map<size_t, std::vector<uint32_t>> moves_;
};

}  // namespace tapdbg
