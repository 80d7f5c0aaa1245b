#include "tapdbg/doctor/experiment.h"

#include <algorithm>
#include <cmath>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/kernels/thread_pool.h"

namespace tapdbg {
namespace {

// The mean magnitude, to which the huge numbers that stand for a mask add little.
double usual_size(const TensorView& values) {
  double sum = 0;
  for (int64_t i = 0; i < values.size; ++i) sum += std::fmin(std::abs(values.at(i)), 10);
  return sum / static_cast<double>(std::max<int64_t>(1, values.size));
}

}  // namespace

Experiment::Experiment(ThreadPool& pool, std::vector<Expr> outputs, const std::vector<Expr>& replaced) : pool_(pool) {
  Plan unchanged({.outputs = replaced});
  unchanged.run(pool);
  for (const TensorView& value : unchanged.outputs()) originals_.emplace_back(value);
  replaced_ = originals_;
  PlanRequest request{.outputs = std::move(outputs)};
  for (size_t i = 0; i < replaced.size(); ++i) request.given.emplace_back(replaced[i], replaced_[i].view());
  plan_.emplace(request);
}

const std::vector<TensorView>& Experiment::run() {
  check_interrupt();
  plan_->run(pool_);
  return plan_->outputs();
}

Influence::Influence(ThreadPool& pool, const std::vector<Expr>& watched, std::vector<Expr> sources,
                     const std::vector<Expr>& held, int runs, const Disturb& disturb) {
  constexpr double kRounding = 1e-4;
  const size_t count = sources.size();
  for (const Expr node : held)
    if (std::ranges::count(sources, node) == 0) sources.push_back(node);
  Experiment experiment(pool, watched, sources);
  std::vector<Tensor> before;
  std::vector<double> sizes;
  for (const TensorView& value : experiment.run()) sizes.push_back(usual_size(before.emplace_back(value).view()));
  for (int run = 0; run < runs; ++run) {
    for (size_t i = 0; i < count; ++i) {
      std::ranges::copy(experiment.original(i).view().bytes(), experiment.replaced(i).bytes().begin());
      disturb(run, i, experiment.replaced(i));
    }
    const std::vector<TensorView>& after = experiment.run();
    for (size_t i = 0; i < watched.size(); ++i) {
      const TensorView old = before[i].view();
      std::vector<uint32_t>& moved = moves_[watched[i]->id];
      moved.resize(old.size);
      for (int64_t k = 0; k < old.size; ++k)
        if (std::abs(after[i].at(k) - old.at(k)) > kRounding * (std::abs(old.at(k)) + sizes[i])) moved[k] |= 1U << run;
    }
  }
}

const std::vector<uint32_t>& Influence::moves(Expr node) const {
  static const std::vector<uint32_t> none;
  const auto found = moves_.find(node->id);
  return found == moves_.end() ? none : found->second;
}

}  // namespace tapdbg
