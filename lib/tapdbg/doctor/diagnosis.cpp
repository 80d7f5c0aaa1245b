#include "tapdbg/doctor/diagnosis.h"

#include <algorithm>
#include <iterator>

#include "tapdbg/doctor/remedies.h"
#include "tapdbg/doctor/significance.h"
#include "tapdbg/doctor/source_line.h"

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
  const double best = trial_score(*cure.trial);
  const double missed = std::max(kLeastGain, standard_error(*cure.trial));
  for (auto i = std::ssize(cure.remedies) - 1; i >= 0 && !cure.remedies[i].cause.is_definite(); --i) {
    Cure rest = cure;
    rest.remedies.erase(rest.remedies.begin() + i);
    rest.trial = check(config, rest.remedy(), runner);
    if (rest.trial == nullptr) continue;
    TriedRemedy& attempt = cure.remedies[i];
    const double loss = best - trial_score(*rest.trial);
    const bool helped = attempt.cause.weight >= kCause && attempt.gain >= kGainWorthReporting && loss > -missed;
    if (helped || loss >= missed || (rest.trial->broken() && !cure.trial->broken()))
      attempt.gain = std::max(attempt.gain, loss);
    else
      cure = std::move(rest);
  }
  return cure;
}

// Among remedies that did much, the more specific cause is the likelier.
double likelihood(const TriedRemedy& attempt) {
  constexpr double kMuchGain = 0.3;
  return attempt.cause.is_definite() ? kDefiniteFault : attempt.cause.weight * std::min(attempt.gain, kMuchGain);
}

// The evidence as that trial shows it, if it does.
Hypothesis seen_in(const Trial& trial, const Hypothesis& cause) {
  for (const Hypothesis& seen : hypotheses_about(trial))
    if (seen.rule == cause.rule && seen.key == cause.key) return seen;
  return cause;
}

// Tries the remedies again in the order in which they are told, so that each starts where the one before ended. One
// that makes the run worse waits for those that it needs, and is dropped if it does harm even at the end.
std::vector<Finding> findings_of(std::vector<TriedRemedy> remedies, const Trial& first, TrialRunner& runner) {
  std::ranges::stable_sort(remedies, std::greater(), likelihood);
  std::vector<Finding> findings;
  Remedy so_far;
  const Trial* before = &first;
  const auto run_with = [&](const TriedRemedy& one) {
    return check(first.spec.config, joined(so_far, one.remedy), runner);
  };
  const auto does_no_harm = [&](const TriedRemedy& one) {
    const Trial* after = run_with(one);
    return one.cause.is_definite() || before == nullptr || after == nullptr || trial_score(*before) < kUselessSkill ||
           trial_score(*after) >= trial_score(*before);
  };
  while (!remedies.empty()) {
    auto next = std::ranges::find_if(remedies, does_no_harm);
    if (next == remedies.end() && remedies.size() == 1) break;
    if (next == remedies.end()) {  // They help only together, and so make one finding.
      remedies[0].remedy = joined(remedies[0].remedy, remedies[1].remedy);
      remedies.erase(remedies.begin() + 1);
      continue;
    }
    TriedRemedy attempt = std::move(*next);
    remedies.erase(next);
    const Trial* after = run_with(attempt);
    so_far = joined(so_far, attempt.remedy);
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

// The definite faults that no remedy mended; or else what is still wrong with a run that none has made of any use.
Hypotheses uncured_faults(const Trial& trial) {
  const Hypotheses all = hypotheses_about(trial);
  Hypotheses left;
  if (!trial.refusal) std::ranges::copy_if(all, std::back_inserter(left), &Hypothesis::is_definite);
  const auto sign = std::ranges::find(all, true, &Hypothesis::conclusive);
  if (left.empty() && sign != all.end() && trial_score(trial) < kUselessSkill) left.push_back(*sign);
  if (left.empty() && trial.refusal) throw InputError(*trial.refusal);
  return left;
}

}  // namespace

Diagnosis diagnose(const Config& config, TrialRunner& runner) {
  const Trial& first = runner.run_first(config);
  const std::vector<Cure> stages = search_for_cure(first, runner);
  const Cure& proven = last_significant_stage(stages, runner);
  const Cure cure = proven.trial->refusal ? stages[0] : without_unneeded_remedies(proven, config, runner);
  Diagnosis diagnosis{config, outcome_of(first), findings_of(cure.remedies, first, runner)};
  for (const Finding& finding : diagnosis.findings) diagnosis.fixed = with_remedy(diagnosis.fixed, finding.remedy);
  const Hypotheses at_first = hypotheses_about(first);
  for (const Hypothesis& left : uncured_faults(*cure.trial)) {
    const bool leads = !first.in_step.empty() && left.rule == at_first[0].rule && left.key == at_first[0].key;
    diagnosis.findings.insert(leads ? diagnosis.findings.begin() : diagnosis.findings.end(), {left});
  }
  for (Finding& finding : diagnosis.findings) {
    finding.cause = located(finding.cause, finding.remedy, first.spec);
    if (finding.after.value && finding.before.metric != finding.after.metric) finding.before.value.reset();
  }
  return diagnosis;
}

}  // namespace tapdbg
