// What the course of training shows: the loss, the gradients and the updates.
#include <algorithm>
#include <numeric>

#include "tapdbg/doctor/nonfinite.h"
#include "tapdbg/doctor/remedies.h"

namespace tapdbg {
namespace {

constexpr int64_t kBriefSteps = 100;
constexpr int64_t kBriefEpochs = 5;
constexpr double kLeastFall = 0.02;  // Of the loss, from one quarter of the run to the next.
// Norms of a gradient: one that explodes however it began, and one that does if it has also grown that many times.
constexpr double kHugeGradient = 1e4;
constexpr double kLargeGradient = 100;
constexpr double kGradientGrowth = 100;
// Norms of an update, over that of its kernel.
constexpr double kLargeUpdate = 0.1;
constexpr double kSmallUpdate = 3e-4;
constexpr double kIdleUpdate = 3e-5;
constexpr double kIdleRun = 0.02;  // All updates together.

// One optimizer's part of a run.
struct OptimizerRun {
  const Trial& trial;
  const OptimizerOutline& optimizer;
  const LossVitals& loss;
  std::vector<const WeightVitals*> kernels;
  bool alone;  // Where optimizers compete, as in a GAN, a loss need not fall.

  Hypothesis sign(std::string evidence) const {
    return {kSymptom, optimizer.loss, std::move(evidence), optimizer.loss};
  }
  bool brief() const { return trial.vitals.steps < kBriefSteps; }
  // The mean loss in the last two quarters of the run; or in its halves, where quarters would be mostly noise.
  std::pair<double, double> late_losses() const {
    const auto length = std::max<ptrdiff_t>(1, std::ssize(loss.means) / (brief() ? 2 : 4));
    const auto mean_before = [&](auto end) { return std::accumulate(end - length, end, 0.0) / length; };
    return {loss.means.size() > 1 ? mean_before(loss.means.end() - length) : loss.first, mean_before(loss.means.end())};
  }
  bool still_falls() const {
    const auto [earlier, last] = late_losses();
    return earlier - last > (brief() ? 0 : kLeastFall * std::abs(earlier));
  }
};

template <Hypotheses (*kRule)(const OptimizerRun&)>
Hypotheses for_each_optimizer(const Trial& trial) {
  Hypotheses all;
  for (size_t i = 0; i < trial.vitals.losses.size(); ++i) {
    if (trial.vitals.losses[i].means.empty()) continue;
    const OptimizerRun run{trial, trial.outline.optimizers[i], trial.vitals.losses[i], trained_kernels(trial, i),
                           trial.vitals.losses.size() == 1};
    for (Hypothesis& hypothesis : kRule(run)) all.push_back(std::move(hypothesis));
  }
  return all;
}

// The ways to get further: larger steps, better ones, or more of them.
Hypotheses speed_ups(const OptimizerRun& run, const Hypothesis& sign) {
  const bool brief = run.trial.spec.epochs <= kBriefEpochs || run.brief();
  return {higher_rate(run.optimizer, sign), with_remedies(sign, kSymptom, adam_instead(run.optimizer)),
          with_remedies(sign, brief ? kLikely : kWorkaround, longer_runs(run.trial))};
}

Hypotheses exploding_gradients(const OptimizerRun& run) {
  for (const WeightVitals* kernel : run.kernels) {
    const auto peak = std::ranges::max_element(kernel->gradient);
    if (*peak < kHugeGradient && *peak < std::max(kLargeGradient, kGradientGrowth * kernel->gradient[0])) continue;
    const Hypothesis sign{.where = kernel->name,
                          .evidence = fmt::format("the gradient of {} reached a norm of {:.3g}", kernel->name, *peak),
                          .watch = fmt::format("norm({}.grad)", kernel->name),
                          .step = run.trial.vitals.window_starts[peak - kernel->gradient.begin()]};
    Hypotheses found = calmer_steps(run.trial, run.optimizer, sign);
    found.push_back(with_remedies(sign, kWorkaround, {{run.optimizer.key + ".clipnorm=1"}}));
    return found;
  }
  return {};
}

Hypotheses diverging_loss(const OptimizerRun& run) {
  const LossVitals& loss = run.loss;
  constexpr double kRise = 0.5;
  constexpr double kWildRise = 20;
  // A loss that wanders about 0, as a policy's does, has no size to measure a rise by.
  const bool should_fall = run.alone && loss.first > 0 && std::ranges::min(loss.means) >= 0;
  if (loss.last() - loss.first <= (should_fall ? kRise * loss.first : kWildRise * std::max(1.0, std::abs(loss.first))))
    return {};
  Hypothesis sign = run.sign(fmt::format("{} rose from {:.3g} to {:.3g}", run.optimizer.loss, loss.first, loss.last()));
  sign.conclusive = true;
  return {lower_rate(run.optimizer, sign)};
}

Hypotheses oscillating_loss(const OptimizerRun& run) {
  constexpr double kRise = 0.05;
  constexpr int kFewestRises = 3;
  const std::vector<double>& means = run.loss.means;
  int rises = 0;
  for (size_t i = 1; i < means.size(); ++i) rises += means[i] - means[i - 1] > kRise * std::abs(means[i - 1]) ? 1 : 0;
  if (!run.alone || rises < kFewestRises) return {};
  return {lower_rate(run.optimizer, run.sign(fmt::format("{} rose by over {} in {} of {} stretches of the run",
                                                         run.optimizer.loss, percent(kRise), rises, means.size())))};
}

// About the kernel whose updates were largest for its size; nothing if there is no kernel.
std::optional<std::pair<double, Hypothesis>> largest_updates(const OptimizerRun& run) {
  if (run.kernels.empty()) return std::nullopt;
  const auto peak_of = [](const WeightVitals* kernel) { return std::ranges::max(kernel->update); };
  const WeightVitals* kernel = std::ranges::max(run.kernels, {}, peak_of);
  const auto peak = std::ranges::max_element(kernel->update);
  return std::pair(
      *peak, Hypothesis{.where = kernel->name,
                        .evidence = fmt::format("a step changes {} by up to {:.2g} of its size", kernel->name, *peak),
                        .watch = fmt::format("norm({0}.update) / norm({0})", kernel->name),
                        .step = run.trial.vitals.window_starts[peak - kernel->update.begin()]});
}

Hypotheses large_updates(const OptimizerRun& run) {
  const auto largest = largest_updates(run);
  if (!largest || largest->first < kLargeUpdate) return {};
  return {lower_rate(run.optimizer, largest->second)};
}

Hypotheses small_updates(const OptimizerRun& run) {
  auto largest = largest_updates(run);
  if (!largest || largest->first >= kSmallUpdate || run.trial.broken()) return {};
  largest->second.conclusive =
      largest->first < kIdleUpdate && largest->first * static_cast<double>(run.trial.vitals.steps) < kIdleRun;
  return speed_ups(run, largest->second);
}

Hypotheses large_batch(const Trial& trial) {
  constexpr int64_t kLargeBatch = 256;
  constexpr int64_t kEnoughSteps = 500;
  const int64_t batch = std::min(trial.spec.batch_size, trial.survey->rows);
  if (batch < kLargeBatch || trial.vitals.steps >= kEnoughSteps || trial.broken() || trial.vitals.cut_short) return {};
  return {{kCause,
           "batch_size",
           fmt::format("batches of {} rows leave only {} steps in the whole run", batch, trial.vitals.steps),
           "batch_size",
           {{"batch_size=32"}}}};
}

Hypotheses still_improving(const OptimizerRun& run) {
  if (!run.alone || run.trial.broken() || !run.still_falls()) return {};
  const auto [earlier, last] = run.late_losses();
  return speed_ups(run, run.sign(fmt::format("{} was still falling, from {:.3g} to {:.3g}, at the end of {} steps",
                                             run.optimizer.loss, earlier, last, run.trial.vitals.steps)));
}

// What makes most small problems easy: Adam, a longer run, roomy relu layers, and centred inputs.
std::vector<Remedy> all_at_once(const OptimizerRun& run) {
  const std::vector<Remedy> adam = adam_instead(run.optimizer);
  const Remedy first = adam.empty() ? Remedy() : adam[0];
  const auto saturates = [](const LayerOutline& layer) {
    return layer.hidden && !layer.recurrent && (layer.activation == "sigmoid" || layer.activation == "tanh");
  };
  Remedy rest = joined(wider_layers(run.trial), in_layers(run.trial, "activation=relu", saturates));
  if (can_standardize_inputs(run.trial)) rest.push_back(standardized_input(run.trial));
  std::vector<Remedy> remedies = longer_runs(run.trial);
  for (Remedy& longer : remedies) longer = joined(joined(first, longer), rest);
  return remedies;
}

Hypotheses stalled(const OptimizerRun& run, const Hypothesis& sign) {
  Hypotheses found = speed_ups(run, sign);
  found.push_back(lower_rate(run.optimizer, sign));
  found.push_back(with_remedies(sign, kLastResort, all_at_once(run)));
  return found;
}

Hypotheses constant_prediction(const OptimizerRun& run) {
  if (!learned_nothing(run.trial)) return {};
  const Grade& grade = *run.trial.vitals.train;
  const Hypothesis sign{
      .where = run.trial.outline.y_pred,
      .evidence = fmt::format("{} on the training rows is {:.3g} after {} steps, and a constant prediction gets {:.3g}",
                              grade.metric, grade.value, run.trial.vitals.steps, grade.constant),
      .watch = run.trial.outline.y_pred,
      .conclusive = true};
  return stalled(run, sign);
}

Hypotheses plateau(const OptimizerRun& run) {
  if (!run.alone || run.trial.broken() || run.still_falls() || fits_training_rows(run.trial) ||
      learned_nothing(run.trial))
    return {};
  const LossVitals& loss = run.loss;
  const Hypothesis sign = run.sign(fmt::format("{} went from {:.3g} to {:.3g} in {} steps, and has levelled off",
                                               run.optimizer.loss, loss.first, loss.last(), run.trial.vitals.steps));
  return stalled(run, sign);
}

Hypotheses overfitting(const Trial& trial) {
  constexpr double kSuspectGap = 0.15;  // In skill.
  constexpr double kConclusiveGap = 0.4;
  const Vitals& vitals = trial.vitals;
  if (trial.broken() || !vitals.train || !vitals.validation) return {};
  const double gap = vitals.train->skill() - vitals.validation->skill();
  if (gap < kSuspectGap) return {};
  Hypothesis found{.weight = kLikely,
                   .where = trial.outline.y_pred,
                   .evidence = fmt::format("{} is {:.3g} on the training rows and {:.3g} on the validation rows",
                                           vitals.train->metric, vitals.train->value, vitals.validation->value),
                   .watch = "val_" + trial.outline.optimizers[0].loss,
                   .conclusive = gap - 2 * vitals.validation->skill_error() > kConclusiveGap};
  const auto& history = vitals.validation_by_epoch;
  const auto best = std::ranges::max_element(history, {}, &std::pair<int64_t, double>::second);
  if (best != history.end() && best->first < trial.spec.epochs)
    found.remedies.push_back({fmt::format("epochs={}", best->first)});
  for (const char* penalty : {R"({"l2":0.01})", R"({"l2":0.1})", R"({"l1":0.01})"})
    found.remedies.push_back(in_layers(trial, fmt::format("kernel_regularizer={}", penalty),
                                       [](const LayerOutline& layer) { return !layer.width_option.empty(); }));
  return {found};
}

}  // namespace

std::vector<DoctorRule> run_rules() {
  return {{"non-finite", non_finite},
          {"exploding-gradients", for_each_optimizer<exploding_gradients>},
          {"diverging-loss", for_each_optimizer<diverging_loss>},
          {"oscillating-loss", for_each_optimizer<oscillating_loss>},
          {"large-updates", for_each_optimizer<large_updates>},
          {"small-updates", for_each_optimizer<small_updates>},
          {"large-batch", large_batch},
          {"overfitting", overfitting},
          {"still-improving", for_each_optimizer<still_improving>},
          {"constant-prediction", for_each_optimizer<constant_prediction>},
          {"plateau", for_each_optimizer<plateau>}};
}

}  // namespace tapdbg
