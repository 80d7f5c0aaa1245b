#include "tapdbg/doctor/diagnosis.h"

#include <algorithm>

#include "tapdbg/doctor/remedies.h"
#include "tapdbg/doctor/significance.h"

namespace tapdbg {
namespace {

Outcome outcome_of(const Trial& trial) {
  const std::optional<Grade>& grade = trial.grade();
  if (trial.broken()) return {trial.outline.optimizers[0].loss};
  if (const std::optional<double> skill = trial.skill(); skill && trial.spec.step.output_keys().size() > 1)
    return {trial.survey->validation ? "val_skill" : "skill", skill};
  if (!grade) return {trial.outline.optimizers[0].loss, trial.vitals.losses[0].last()};
  return {(trial.vitals.validation ? "val_" : "") + grade->metric,
          std::isfinite(grade->value) ? std::optional(grade->value) : std::nullopt};
}

// Null if the budget is spent.
const Trial* check(const Config& config, const Remedy& remedy, TrialRunner& runner) {
  return runner.run(config, {remedy}, TrialRunner::Purpose::check)[0];
}

// Leaves each remedy out in turn, the least likely first. A cause that helped by itself stays, even if a later remedy
// makes up for it.
Cure without_unneeded_remedies(Cure cure, const Config& config, TrialRunner& runner) {
  std::ranges::stable_sort(cure.remedies, std::greater(), [](const TriedRemedy& one) { return one.cause.weight; });
  const double best = merit(*cure.trial);
  const double missed = std::max(kLeastGain, standard_error(*cure.trial));
  for (auto i = std::ssize(cure.remedies) - 1; i >= 0 && !cure.remedies[i].cause.is_definite(); --i) {
    Cure rest = cure;
    rest.remedies.erase(rest.remedies.begin() + i);
    rest.trial = check(config, rest.remedy(), runner);
    if (rest.trial == nullptr) continue;
    TriedRemedy& attempt = cure.remedies[i];
    const double loss = best - merit(*rest.trial);
    const bool helped = attempt.cause.weight >= kCause && attempt.gain >= kGainWorthReporting;
    if (helped || loss >= missed || (rest.trial->broken() && !cure.trial->broken()))
      attempt.gain = std::max(attempt.gain, loss);
    else
      cure = std::move(rest);
  }
  return cure;
}

// Among remedies that did much, the more specific cause is the likelier.
double likelihood(const TriedRemedy& attempt) {
  return attempt.cause.is_definite() ? kDefiniteFault : attempt.cause.weight * std::min(attempt.gain, 0.3);
}

// The evidence as that trial shows it, if it does.
Hypothesis seen_in(const Trial& trial, const Hypothesis& cause) {
  for (const Hypothesis& seen : hypotheses_about(trial))
    if (seen.rule == cause.rule && seen.key == cause.key) return seen;
  return cause;
}

// Tries the remedies again in the order in which they are told, so that each starts where the one before ended.
std::vector<Finding> findings_of(std::vector<TriedRemedy> remedies, const Trial& first, TrialRunner& runner) {
  std::ranges::stable_sort(remedies, std::greater(), likelihood);
  std::vector<Finding> findings;
  Remedy so_far;
  const Trial* before = &first;
  for (TriedRemedy& attempt : remedies) {
    so_far = joined(so_far, attempt.remedy);
    const Trial* after = check(first.spec.config, so_far, runner);
    if (before != nullptr && after != nullptr) {
      attempt.before = before;
      attempt.after = after;
    }
    findings.push_back({seen_in(*attempt.before, attempt.cause), attempt.remedy, outcome_of(*attempt.before),
                        outcome_of(*attempt.after)});
    before = after;
  }
  return findings;
}

// What is still wrong with a run that no remedy has made of any use.
std::optional<Hypothesis> uncured_fault(const Trial& trial) {
  for (const Hypothesis& hypothesis : hypotheses_about(trial)) {
    const bool certain = hypothesis.conclusive || (hypothesis.is_definite() && !trial.refusal);
    if (hypothesis.rule == kLeakRule || (certain && merit(trial) < kUselessSkill)) return hypothesis;
  }
  if (trial.refusal) throw InputError(*trial.refusal);
  return std::nullopt;
}

}  // namespace

Diagnosis diagnose(const Config& config, TrialRunner& runner) {
  const Trial& first = runner.run_first(config);
  const std::vector<Cure> stages = search_for_cure(first, runner);
  const Cure& proven = last_significant_stage(stages, runner);
  const Cure cure = proven.trial->refusal ? stages[0] : without_unneeded_remedies(proven, config, runner);
  Diagnosis diagnosis{with_remedy(config, cure.remedy()), outcome_of(first), findings_of(cure.remedies, first, runner)};
  if (const std::optional<Hypothesis> left = uncured_fault(*cure.trial)) diagnosis.findings.push_back({*left});
  return diagnosis;
}

}  // namespace tapdbg
