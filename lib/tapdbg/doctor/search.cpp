#include "tapdbg/doctor/search.h"

#include <algorithm>
#include <set>

#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/doctor/remedies.h"

namespace tapdbg {
namespace {

constexpr int kMostRounds = 12;
// Remedies in a row that are taken on their evidence alone, since another fault may hide what they do.
constexpr int kMostUnprovenRounds = 3;
constexpr double kScriptLearns = 0.25;  // A merit.
constexpr double kAssumedGain = 0.03;
constexpr double kShareOfPromise = 0.1;  // In the search's score, beside the merit.
constexpr double kNearlyBest = 0.85;     // Of the most that a remedy could score.
constexpr double kClearlyBetter = 1.02;  // So that among equals the earlier remedy wins.
constexpr size_t kTrialsInWave = 4;      // Not the number of threads, on which the verdict must not depend.

// A plain model whose output does not fit its targets has no grade, but is still judged as a predictor.
bool makes_predictions(const Trial& trial) {
  return trial.skill() || (!trial.outline.loss.empty() && trial.survey->goal != Goal::unknown &&
                           trial.outline.output_layer() != nullptr);
}

// Merit, and a little for a run that is on the right track but has nothing to show for it yet.
double search_score(const Trial& trial) {
  if (trial.broken()) return trial.refusal ? -0.02 : -0.01;
  const LossVitals& loss = trial.vitals.losses[0];
  const double fall = trial.vitals.losses.size() == 1 && loss.first > 0 ? 1 - loss.last() / loss.first : 0;
  const std::optional<double> agreement = trial.mean_over_outputs(
      [](const Trial& view) { return view.grade() ? std::optional(view.grade()->agreement) : std::nullopt; });
  return (1 - kShareOfPromise) * trial_score(trial) + kShareOfPromise * std::clamp(agreement.value_or(fall), 0.0, 1.0);
}

// Between two runs that are of no use, a gain is chance.
bool helps(const TriedRemedy& attempt) {
  return attempt.gain >= kLeastGain && trial_score(*attempt.after) >= kUselessSkill;
}

bool touch_same_key(const Remedy& first, const Remedy& second) {
  return std::ranges::any_of(first, [&](const std::string& one) {
    return std::ranges::any_of(second, [a = key_of_change(one) + "."](const std::string& other) {
      const std::string b = key_of_change(other) + ".";
      return a.starts_with(b) || b.starts_with(a);
    });
  });
}

// Without the changes that a later one undoes.
Remedy without_overridden(const Remedy& remedy) {
  Remedy kept;
  for (const std::string& change : remedy) {
    std::erase_if(kept, [&](const std::string& old) {
      return (key_of_change(old) + ".").starts_with(key_of_change(change) + ".");
    });
    kept.push_back(change);
  }
  return kept;
}

// Whether a remedy raises (1) or lowers (-1) the number that it changes first; 0 for any other change.
int direction_of(const Remedy& remedy, const Trial& before) {
  const std::string key = key_of_change(remedy[0]);
  const std::optional<Setting> old_value = setting_at(before.spec.config, key);
  const std::optional<double> value = parse_real(std::string_view(remedy[0]).substr(key.size() + 1));
  if (!value || !old_value || !old_value->is_number() || *value == old_value->number()) return 0;
  return *value > old_value->number() ? 1 : -1;
}

// Whether `later` moves a number back that `earlier` moved, as a shorter run does after a longer one.
bool turns_back(const TriedRemedy& earlier, const TriedRemedy& later) {
  return key_of_change(earlier.remedy[0]) == key_of_change(later.remedy[0]) &&
         direction_of(earlier.remedy, *earlier.before) * direction_of(later.remedy, *later.before) < 0;
}

// And past where it began, so that the two together do the opposite of what the earlier cause asks for.
bool reverses(const TriedRemedy& earlier, const TriedRemedy& later) {
  return turns_back(earlier, later) &&
         direction_of(later.remedy, *earlier.before) != direction_of(earlier.remedy, *earlier.before);
}

// The cause that two remedies for one key are told under. Their sum must fit it.
const Hypothesis& joint_cause(const TriedRemedy& earlier, const TriedRemedy& later) {
  if (turns_back(earlier, later)) return reverses(earlier, later) ? later.cause : earlier.cause;
  const bool did_not_help =
      !earlier.cause.is_definite() && earlier.gain < kLeastGain && earlier.cause.weight < later.cause.weight;
  return did_not_help ? later.cause : earlier.cause;
}

class CureSearch {
 public:
  CureSearch(const Trial& first, TrialRunner& runner) : runner_(runner), current_(&first) {}

  std::vector<Cure> run() {
    std::vector<Cure> stages{{{}, current_}};
    for (int round = 0, unproven = 0; round < kMostRounds; ++round) {
      Hypotheses suspects = hypotheses_about(*current_);
      for (const Hypothesis& suspect : suspects)
        log_detail(fmt::format("suspect {}: {}", suspect.rule, suspect.evidence));
      const double bar = is_known_unhealthy(taken_) ? kFullSkill : kGoodSkill;
      if (trial_score(*current_) >= bar && std::ranges::all_of(current_->views(), [&](const Trial* view) {
            return !view->vitals.train || std::min(view->vitals.train->skill(), view->grade()->skill()) >= bar;
          }))
        std::erase_if(suspects, [](const Hypothesis& suspect) { return !suspect.is_definite(); });
      // A script has no held-out rows, and may have been captured only in part, so more progress proves no fault.
      if (current_->outline.scripted && trial_score(*current_) >= kScriptLearns)
        std::erase_if(suspects, [](const Hypothesis& suspect) { return suspect.weight < kCause; });
      std::optional<TriedRemedy> next = fix_definite_fault(suspects);
      // No setting makes up for a fault of the step that could not be mended.
      if (!next && !current_->refusal && std::ranges::none_of(current_->in_step, &Hypothesis::is_definite))
        next = best_of(suspects, unproven < kMostUnprovenRounds && trial_score(*current_) < kGoodSkill);
      if (!next) break;
      unproven = next->cause.is_definite() || helps(*next) ? 0 : unproven + 1;
      take(std::move(*next));
      stages.push_back({taken_, current_});
    }
    return stages;
  }

 private:
  static std::string site(const Hypothesis& suspect) {
    return fmt::format("{} {} {}", suspect.rule, suspect.key, suspect.operation);
  }

  // Those that could be run.
  std::vector<TriedRemedy> try_out(std::span<const Hypothesis> suspects) {
    std::vector<TriedRemedy> tried;
    std::vector<Remedy> remedies;
    for (const Hypothesis& suspect : suspects)
      for (const Remedy& remedy : suspect.remedies) tried.push_back({suspect, remedies.emplace_back(remedy), current_});
    const std::vector<const Trial*> trials = runner_.run(current_->spec.config, remedies, TrialRunner::Purpose::search);
    for (size_t i = 0; i < tried.size(); ++i) {
      if (trials[i] == nullptr) continue;
      tried[i].after = trials[i];
      tried[i].gain = trial_score(*trials[i]) - trial_score(*current_);
      log_detail(fmt::format("tried {}: merit {:.3f}", join(remedies[i], " "), trial_score(*trials[i])));
    }
    std::erase_if(tried, [](const TriedRemedy& attempt) { return attempt.after == nullptr; });
    return tried;
  }

  // A remedy for a definite fault need not raise the score; it must make the fault go away.
  std::optional<TriedRemedy> fix_definite_fault(const Hypotheses& suspects) {
    for (const Hypothesis& suspect : suspects) {
      if (!suspect.is_definite() || sites_.contains(site(suspect))) continue;
      std::optional<TriedRemedy> best;
      for (const TriedRemedy& attempt : try_out({&suspect, 1})) {
        const auto same = [&](const Hypothesis& left) { return left.is_definite() && site(left) == site(suspect); };
        if (std::ranges::any_of(hypotheses_about(*attempt.after), same)) continue;
        if (attempt.after->refusal && !current_->refusal) continue;
        if (!best || search_score(*attempt.after) > search_score(*best->after) + kLeastGain) best = attempt;
      }
      if (best) return best;
    }
    return std::nullopt;
  }

  // The weightiest go first, in waves, until the rest could hardly win.
  std::optional<TriedRemedy> best_of(std::span<const Hypothesis> suspects, bool may_be_unproven) {
    std::optional<TriedRemedy> best;
    double best_score = 0;
    const double now = search_score(*current_);
    while (!suspects.empty() &&
           best_score < kNearlyBest * std::min(suspects[0].weight, kStrongCause) * (1 - now + kAssumedGain)) {
      size_t count = 0;
      for (size_t trials = 0; count < suspects.size() && trials < kTrialsInWave; ++count)
        trials += suspects[count].remedies.size();
      for (const TriedRemedy& attempt : try_out(suspects.first(count))) {
        if (attempt.cause.is_definite() || attempt.after == current_ || attempt.after->refusal) continue;
        const auto is_undone = [&](const TriedRemedy& earlier) {
          return (helps(earlier) || earlier.before->broken()) && reverses(earlier, attempt);
        };
        if (std::ranges::any_of(taken_, is_undone)) continue;
        if (!helps(attempt) && (!may_be_unproven || sites_.contains(site(attempt.cause)))) continue;
        const double score = attempt.cause.weight * (search_score(*attempt.after) - now + kAssumedGain);
        if (score <= best_score * kClearlyBetter) continue;
        best = attempt;
        best_score = score;
      }
      suspects = suspects.subspan(count);
    }
    return best;
  }

  // A remedy that touches a key of an earlier one is merged with that one.
  void take(TriedRemedy next) {
    log_detail(fmt::format("taking {}", join(next.remedy, " ")));
    current_ = next.after;
    sites_.insert(site(next.cause));
    if (next.cause.key == key_of_change(next.cause.remedies[0][0])) next.cause.key = key_of_change(next.remedy[0]);
    for (size_t i = taken_.size(); i-- > 0;) {
      if (!touch_same_key(taken_[i].remedy, next.remedy)) continue;
      next = {joint_cause(taken_[i], next), without_overridden(joined(taken_[i].remedy, next.remedy)), taken_[i].before,
              next.after, taken_[i].gain + next.gain};
      taken_.erase(taken_.begin() + static_cast<ptrdiff_t>(i));
    }
    taken_.push_back(std::move(next));
  }

  TrialRunner& runner_;
  const Trial* current_;
  std::vector<TriedRemedy> taken_;
  std::set<std::string> sites_;
};

}  // namespace

Remedy Cure::remedy() const {
  Remedy all;
  for (const TriedRemedy& attempt : remedies) all = joined(all, attempt.remedy);
  return all;
}

bool is_known_unhealthy(std::span<const TriedRemedy> taken) {
  return std::ranges::any_of(taken, [](const TriedRemedy& one) {
    if (!one.cause.operation.empty()) return false;
    return !one.cause.is_definite() || one.before->broken() || one.gain >= kLeastGain;
  });
}

double trial_score(const Trial& trial) {
  if (trial.broken()) return 0;
  if (makes_predictions(trial)) return trial.skill().value_or(0);
  std::set<std::string_view> conclusive;
  for (const Hypothesis& hypothesis : hypotheses_about(trial))
    if (hypothesis.conclusive) conclusive.insert(hypothesis.rule);
  return conclusive.empty() ? 1 : kUselessSkill / 2 / static_cast<double>(conclusive.size());
}

std::vector<Cure> search_for_cure(const Trial& first, TrialRunner& runner) { return CureSearch(first, runner).run(); }

}  // namespace tapdbg
