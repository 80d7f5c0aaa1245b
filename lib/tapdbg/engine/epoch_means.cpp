#include "tapdbg/engine/epoch_means.h"

#include <algorithm>
#include <limits>

#include "tapdbg/graph/ops.h"

namespace tapdbg {

void EpochMeans::define_in(StepGraph& step, int64_t rows, Host* host) {
  for (size_t i = 0; i < step.means.size() + step.tallies.size(); ++i) {
    const Tally* tally = i < step.means.size() ? nullptr : &step.tallies[i - step.means.size()];
    const std::string& name = tally ? tally->name : step.means[i].name;
    if (i == names_.size()) {
      if (tally) tallies_.push_back(std::make_unique<RunningTally>(*tally, rows, step.graph.numerics, host));
      if (!tally) sums_.push_back(0);
      names_.push_back(prefix_ + name);
      values_.push_back(std::make_shared<Tensor>(tally ? tallies_.back()->shape() : Shape()));
      std::ranges::fill(values_[i]->floats(), std::numeric_limits<float>::quiet_NaN());
    }
    if (tally) tallies_[i - sums_.size()]->require_same_shapes(*tally);
    step.require_new(names_[i], "the mean of " + name);
    step.define({.text = names_[i], .role = Name::Role::metric, .of = name},
                step.epoch_inputs.emplace_back(input(step.graph, values_[i])));
  }
}

std::vector<Expr> EpochMeans::parts_of(const StepGraph& step) {
  std::vector<Expr> parts;
  parts.reserve(step.means.size());
  for (const NamedExpr& mean : step.means) parts.push_back(mean.value);
  for (const Tally& tally : step.tallies)
    for (const Total& total : tally.totals) parts.push_back(total.part);
  return parts;
}

void EpochMeans::restart() {
  std::ranges::fill(sums_, 0);
  for (const auto& tally : tallies_) tally->restart();
}

void EpochMeans::add(std::span<const TensorView> parts, int64_t batch_size) {
  for (size_t i = 0; i < sums_.size(); ++i) sums_[i] += parts[i].at(0) * static_cast<double>(batch_size);
  parts = parts.subspan(sums_.size());
  for (const auto& tally : tallies_) parts = tally->add(parts, batch_size);
}

void EpochMeans::finish(int64_t rows, ThreadPool& pool) {
  for (size_t i = 0; i < sums_.size(); ++i) {
    values_[i]->floats()[0] = static_cast<float>(sums_[i] / static_cast<double>(rows));
    flush_subnormals(values_[i]->floats());
  }
  for (size_t i = 0; i < tallies_.size(); ++i) tallies_[i]->finish(values_[sums_.size() + i]->floats(), rows, pool);
}

void EpochMeans::save(std::vector<double>& totals) const {
  totals = sums_;
  for (const auto& tally : tallies_) tally->save(totals);
}

void EpochMeans::load(std::span<const double> totals) {
  restart();
  const size_t means = std::min(totals.size(), sums_.size());
  std::ranges::copy(totals.first(means), sums_.begin());
  totals = totals.subspan(means);
  for (const auto& tally : tallies_) totals = tally->load(totals);
}

std::vector<double> EpochMeans::carried_from(const EpochMeans* other) const {
  std::vector<double> totals(sums_.size(), std::numeric_limits<double>::quiet_NaN());
  for (size_t i = 0; i < sums_.size(); ++i)
    for (size_t j = 0; other && j < other->sums_.size(); ++j)
      if (names_[i] == other->names_[j]) totals[i] = other->sums_[j];
  for (const auto& tally : tallies_) {
    const RunningTally* same = nullptr;
    for (size_t j = 0; other && j < other->tallies_.size(); ++j)
      if (tally->is_same_metric(*other->tallies_[j])) same = other->tallies_[j].get();
    if (same) same->save(totals);
    if (!same) totals.push_back(0);  // No rows so far.
  }
  return totals;
}

}  // namespace tapdbg
