#include "tapdbg/doctor/significance.h"

#include <algorithm>

#include "tapdbg/base/log.h"
#include "tapdbg/doctor/remedies.h"

namespace tapdbg {
namespace {

constexpr int64_t kFewestRowsToSplit = 40;
constexpr double kGainBeyondLuck = 0.25;

// How a stage does on rows that it was not trained on.
struct HeldOut {
  double score = 0;
  double error = 0;
};

// A small table is split in several ways, to lower the variance. The search has picked what was luckiest on the run's
// own validation rows, so then only other seeds count. Nothing if the budget has no room for even one.
std::optional<HeldOut> held_out(const Cure& stage, const RunSpec& spec, TrialRunner& runner) {
  constexpr int64_t kRowsWanted = 1000;
  const int64_t splits = std::clamp<int64_t>(kRowsWanted / stage.trial->survey->rows, 1, 4);
  const bool validates = stage.trial->survey->validation.has_value();
  std::vector<Remedy> remedies(splits, joined(stage.remedy(), validates ? Remedy() : Remedy{"data.validation=0.25"}));
  for (int64_t i = 0; i < splits; ++i) remedies[i].push_back(fmt::format("seed={}", spec.seed ^ (i + validates)));
  std::vector<const Trial*> trials = runner.run(spec.config, remedies, TrialRunner::Purpose::check);
  std::erase(trials, nullptr);
  if (trials.empty()) return std::nullopt;
  const auto count = static_cast<double>(trials.size());
  HeldOut mean;
  for (const Trial* trial : trials) {
    mean.score += trial_score(*trial) / count;
    mean.error = std::hypot(mean.error, standard_error(*trial) / count);
  }
  log_detail(fmt::format("held out: merit {:.3f} for {:.3f}", mean.score, trial_score(*stage.trial)));
  return mean;
}

// The last stage that does about as well as any on held-out rows; null if none beats the first there.
const Cure* last_to_generalize(std::span<const Cure> stages, const RunSpec& spec, TrialRunner& runner) {
  const std::optional<HeldOut> start = held_out(stages.front(), spec, runner);
  const std::optional<HeldOut> end = held_out(stages.back(), spec, runner);
  if (!start || !end || end->score >= kGoodSkill) return &stages.back();
  std::vector<HeldOut> all{*start};
  for (size_t i = 1; i + 1 < stages.size(); ++i) all.push_back(held_out(stages[i], spec, runner).value_or(HeldOut()));
  all.push_back(*end);
  const HeldOut best = std::ranges::max(all, {}, &HeldOut::score);
  if (best.score - start->score < std::max(kGainWorthReporting, 1.5 * start->error)) return nullptr;
  size_t kept = stages.size() - 1;
  while (all[kept].score < best.score - best.error / 2) --kept;
  return &stages[kept];
}

}  // namespace

double standard_error(const Trial& trial) {
  const auto error_of = [](const Trial& view) {
    return view.vitals.validation ? std::optional(view.vitals.validation->skill_error()) : std::nullopt;
  };
  return trial.mean_over_outputs(error_of).value_or(0);
}

const Cure& last_significant_stage(std::span<const Cure> stages, TrialRunner& runner) {
  const RunSpec& spec = stages[0].trial->spec;
  size_t mended = stages.size() - 1;
  while (mended > 0 && !stages[mended].remedies.back().cause.is_definite()) --mended;
  stages = stages.subspan(mended);
  const Trial& start = *stages.front().trial;
  const Trial& end = *stages.back().trial;
  if (start.broken()) return end.broken() ? stages.front() : stages.back();

  const double least = is_known_unhealthy(stages.front().remedies) ? kLeastGain : kGainWorthReporting;
  const double gain = trial_score(end) - trial_score(start);
  if (gain < std::max(least, 2 * standard_error(start))) return stages.front();
  const bool validates = start.survey->validation.has_value();
  if (!start.skill() || (validates ? gain >= std::max(kGainBeyondLuck, 4 * standard_error(start))
                                   : start.survey->rows < kFewestRowsToSplit))
    return stages.back();
  if (const Cure* general = last_to_generalize(stages, spec, runner)) return *general;
  // Some tables, such as parity's, can only be memorized.
  return !validates && trial_score(start) < 2 * kUselessSkill ? stages.back() : stages.front();
}

}  // namespace tapdbg
