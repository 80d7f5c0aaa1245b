#include "tapdbg/doctor/diagnosis.h"

#include <algorithm>

#include "tapdbg/doctor/proof.h"
#include "tapdbg/doctor/remedies.h"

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
  std::ranges::stable_sort(cure.treatments, std::greater(), [](const Treatment& one) { return one.cause.weight; });
  const double best = merit(*cure.trial);
  const double missed = std::max(kLeastGain, standard_error(*cure.trial));
  for (auto i = std::ssize(cure.treatments) - 1; i >= 0 && !cure.treatments[i].cause.is_definite(); --i) {
    Cure rest = cure;
    rest.treatments.erase(rest.treatments.begin() + i);
    rest.trial = check(config, rest.remedy(), runner);
    if (rest.trial == nullptr) continue;
    Treatment& treatment = cure.treatments[i];
    const double loss = best - merit(*rest.trial);
    const bool helped = treatment.cause.weight >= kCause && treatment.gain >= kWorthReporting;
    if (helped || loss >= missed || (rest.trial->broken() && !cure.trial->broken()))
      treatment.gain = std::max(treatment.gain, loss);
    else
      cure = std::move(rest);
  }
  return cure;
}

// Among treatments that did much, the more specific cause is the likelier.
double likelihood(const Treatment& treatment) {
  return treatment.cause.is_definite() ? kDefiniteFault : treatment.cause.weight * std::min(treatment.gain, 0.3);
}

// The evidence as that trial shows it, if it does.
Hypothesis seen_in(const Trial& trial, const Hypothesis& cause) {
  for (const Hypothesis& seen : hypotheses_about(trial))
    if (seen.rule == cause.rule && seen.key == cause.key) return seen;
  return cause;
}

// Tries the treatments again in the order in which they are told, so that each starts where the one before ended.
std::vector<Finding> findings_of(std::vector<Treatment> treatments, const Trial& first, TrialRunner& runner) {
  std::ranges::stable_sort(treatments, std::greater(), likelihood);
  std::vector<Finding> findings;
  Remedy so_far;
  const Trial* before = &first;
  for (Treatment& treatment : treatments) {
    so_far = joined(so_far, treatment.remedy);
    const Trial* after = check(first.spec.config, so_far, runner);
    if (before != nullptr && after != nullptr) {
      treatment.before = before;
      treatment.after = after;
    }
    findings.push_back({seen_in(*treatment.before, treatment.cause), treatment.remedy, outcome_of(*treatment.before),
                        outcome_of(*treatment.after)});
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
  const Cure& proven = last_proven(stages, runner);
  const Cure cure = proven.trial->refusal ? stages[0] : without_unneeded_remedies(proven, config, runner);
  Diagnosis diagnosis{with_remedy(config, cure.remedy()), outcome_of(first),
                      findings_of(cure.treatments, first, runner)};
  if (const std::optional<Hypothesis> left = uncured_fault(*cure.trial)) diagnosis.findings.push_back({*left});
  return diagnosis;
}

}  // namespace tapdbg
