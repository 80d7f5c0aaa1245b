#include "tapdbg/doctor/diagnosis.h"

#include <algorithm>

#include "tapdbg/doctor/remedies.h"
#include "tapdbg/doctor/search.h"

namespace tapdbg {
namespace {

constexpr double kWorthReporting = 0.1;

Outcome outcome_of(const Trial& trial) {
  const std::optional<Grade>& grade = trial.grade();
  if (trial.broken()) return {trial.outline.optimizers[0].loss};
  if (!grade) return {trial.outline.optimizers[0].loss, trial.vitals.losses[0].last()};
  return {(trial.vitals.validation ? "val_" : "") + grade->metric,
          std::isfinite(grade->value) ? std::optional(grade->value) : std::nullopt};
}

// How far merit could move by the luck of which rows are in validation: about one standard error.
double sampling_noise(const Trial& trial) {
  const std::optional<Grade>& grade = trial.vitals.validation;
  if (!grade || trial.broken()) return 0;
  const auto rows = static_cast<double>(grade->rows);
  if (trial.survey->goal == Goal::amounts) return (1 - grade->skill()) / std::sqrt(rows);
  return std::sqrt(grade->value * (1 - grade->value) / rows) / std::max(0.2, 1 - grade->constant);
}

// Turns what the search took into what is worth telling.
class Review {
 public:
  Review(const Trial& first, TrialRunner& runner)
      : first_(first), runner_(runner), taken_(search_for_cure(first, runner)) {}

  std::vector<Finding> findings() {
    if (taken_.empty()) return {};
    last_ = taken_.back().after;
    if (last_->refusal) return {};
    drop_the_needless();
    if (!gain_is_real()) std::erase_if(taken_, [](const Treatment& one) { return !one.plain(); });
    std::ranges::stable_sort(taken_, std::greater(), [](const Treatment& one) {
      return one.plain() ? kPlainFault : one.cause.weight * std::min(one.gain, 0.3);
    });
    std::vector<Finding> found;
    Remedy so_far;
    const Trial* before = &first_;
    for (const Treatment& treatment : taken_) {
      so_far = joined(so_far, treatment.remedy);
      const Trial* after = with(so_far);
      const bool rerun = before != nullptr && after != nullptr;
      found.push_back({seen_in(rerun ? *before : *treatment.before, treatment.cause), treatment.remedy,
                       outcome_of(rerun ? *before : *treatment.before), outcome_of(rerun ? *after : *treatment.after)});
      before = after;
    }
    return found;
  }

 private:
  // Null if the budget is spent.
  const Trial* with(const Remedy& remedy) { return runner_.run(first_.spec.config, {remedy}, true)[0]; }

  Remedy remedies_of(const std::function<bool(const Treatment&)>& wanted) const {
    Remedy all;
    for (const Treatment& treatment : taken_)
      if (wanted(treatment)) all = joined(all, treatment.remedy);
    return all;
  }

  // The evidence as that trial shows it, if it does.
  static Hypothesis seen_in(const Trial& trial, const Hypothesis& cause) {
    for (const Hypothesis& seen : hypotheses_about(trial))
      if (seen.rule == cause.rule && seen.key == cause.key) return seen;
    return cause;
  }

  // Leaves each remedy out in turn, the least likely first. A cause that helped by itself stays, even if a later remedy
  // makes up for it.
  void drop_the_needless() {
    std::ranges::stable_sort(taken_, std::greater(), [](const Treatment& one) { return one.cause.weight; });
    const double best = merit(*last_);
    for (size_t i = taken_.size(); i-- > 0 && !taken_[i].plain();) {
      Treatment& treatment = taken_[i];
      const Trial* without = with(remedies_of([&](const Treatment& one) { return &one != &treatment; }));
      if (without == nullptr) continue;
      const double loss = best - merit(*without);
      const bool helped = treatment.cause.weight >= kCause && treatment.gain >= kWorthReporting;
      if (helped || loss >= kLeastGain || (without->broken() && !last_->broken())) {
        treatment.gain = std::max(treatment.gain, loss);
      } else {
        last_ = without;
        taken_.erase(taken_.begin() + static_cast<ptrdiff_t>(i));
      }
    }
  }

  // Whether the remedies for anything but plain faults did more than luck and learning by heart would.
  bool gain_is_real() {
    const Remedy plain = remedies_of(&Treatment::plain);
    const Trial* start = with(plain);
    if (start == nullptr || start->broken()) return !last_->broken();
    const double least = plain.empty() ? kWorthReporting : kLeastGain;
    if (merit(*last_) - merit(*start) < std::max(least, 2 * sampling_noise(*start))) return false;
    if (start->vitals.validation || !start->grade() || start->survey->rows < 100 || merit(*start) < 0.2) return true;
    const Remedy held_out{"data.validation=0.25"};
    const std::vector<const Trial*> pair = runner_.run(
        first_.spec.config,
        {joined(plain, held_out), joined(remedies_of([](const Treatment&) { return true; }), held_out)}, true);
    return pair[0] == nullptr || pair[1] == nullptr ||
           merit(*pair[1]) - merit(*pair[0]) >= std::max(least / 2, sampling_noise(*pair[0]));
  }

  const Trial& first_;
  TrialRunner& runner_;
  std::vector<Treatment> taken_;
  const Trial* last_ = nullptr;
};

// What is still wrong with a run that no remedy has made of any use, or has a plain fault that none could mend.
std::optional<Hypothesis> uncured_fault(const Trial& trial) {
  for (const Hypothesis& hypothesis : hypotheses_about(trial)) {
    const bool plain = hypothesis.weight >= kPlainFault && !trial.refusal;
    if (hypothesis.rule == kLeakRule || (merit(trial) < 0.1 && (hypothesis.grave || plain))) return hypothesis;
  }
  if (trial.refusal) throw InputError("{}", *trial.refusal);
  return std::nullopt;
}

}  // namespace

Diagnosis diagnose(const Config& config, TrialRunner& runner) {
  const Trial& first = runner.run_first(config);
  Diagnosis diagnosis{config, outcome_of(first), Review(first, runner).findings()};
  Remedy all;
  for (const Finding& finding : diagnosis.findings) all = joined(all, finding.remedy);
  diagnosis.fixed = with_remedy(config, all);
  if (const Trial* last = runner.run(config, {all}, true)[0])
    if (const std::optional<Hypothesis> left = uncured_fault(*last)) diagnosis.findings.push_back({*left});
  return diagnosis;
}

}  // namespace tapdbg
