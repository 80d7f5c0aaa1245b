// What a step does at one time and not at another: schedules, and the modes of training and inference.
#include <algorithm>

#include "tapdbg/doctor/examination.h"
#include "tapdbg/doctor/experiment.h"
#include "tapdbg/doctor/remedies.h"
#include "tapdbg/doctor/rewrite.h"
#include "tapdbg/doctor/rule.h"
#include "tapdbg/doctor/source_line.h"
#include "tapdbg/engine/inputs.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"

namespace tapdbg {
namespace {

// At steps that are spread evenly over the run. They are given with the rates.
std::vector<std::pair<int64_t, double>> rates_over_run(const Examination& exam, const std::string& rate) {
  constexpr int64_t kMostSteps = 1000;
  const Calendar& calendar = exam.trainer.calendar();
  const int64_t first = calendar.first_step();
  const int64_t count = calendar.last_step_of(exam.trial.spec.epochs) - first + 1;
  // A graph of its own, since the other rules need this step's values of `per_step`.
  const std::unique_ptr<StepGraph> own = exam.trainer.build(exam.step.variant);
  const Expr output = own->names.find(rate);
  Experiment experiment(exam.trainer.pool(), {output}, {own->names.find("step"), own->names.find("epoch")});
  std::vector<std::pair<int64_t, double>> rates;
  for (int64_t step = first; step < first + count; step += 1 + count / kMostSteps) {
    if (!own->per_step.empty()) read_per_step(*own, *exam.trainer.data()->per_step(), calendar.position_of(step));
    experiment.replaced(0).integers()[0] = step;
    experiment.replaced(1).integers()[0] = calendar.epoch_of(step);
    rates.emplace_back(step, experiment.run()[0].at(0));
  }
  return rates;
}

Hypotheses vanishing_rate(const Examination& exam) {
  constexpr double kSpentRate = 0.009;   // Of the peak. Two cuts to a tenth are usual, and stay above it.
  constexpr double kSuspectShare = 0.5;  // Of the run.
  constexpr double kDefiniteShare = 0.75;
  if (exam.trial.skill() >= kFullSkill) return {};  // The run got there first.
  Hypotheses all;
  for (const OptimizerOutline& optimizer : exam.trial.outline.optimizers) {
    const Expr rate = optimizer.rate ? Expr() : exam.step.names.find(optimizer.rate_name);
    if (!rate || exam.anatomy.is_fed(rate) || exam.anatomy.is_learned(rate)) continue;
    const std::vector<std::pair<int64_t, double>> rates = rates_over_run(exam, optimizer.rate_name);
    const double peak = std::ranges::max(rates, {}, &std::pair<int64_t, double>::second).second;
    const auto spent =
        std::find_if(rates.rbegin(), rates.rend(), [&](const auto& each) { return each.second > kSpentRate * peak; });
    const double share = static_cast<double>(spent - rates.rbegin()) / static_cast<double>(rates.size());
    if (!(peak > 0) || share < kSuspectShare) continue;
    Hypothesis& found = all.emplace_back(Hypothesis{
        .weight = share >= kDefiniteShare ? kDefiniteFault : kStrongCause,
        .where = optimizer.rate_name,
        .evidence =
            fmt::format("the rate falls from {:.3g} to {:.3g}, and is under 1% of that peak for the last {} of the run",
                        peak, rates.back().second, percent(share)),
        .watch = optimizer.rate_name,
        .remedies = {{fmt::format("{}.learning_rate={:.3g}", optimizer.key, peak)}},
        .step = spent.base()->first,
        .key = optimizer.key + ".learning_rate"});
    found.advice = "let the rate fall over the whole run: a schedule that counts epochs is stepped once in each";
  }
  return all;
}

// Has each batch normalization take the batch's statistics.
Remedy with_batch_statistics(const Examination& exam) {
  const Remedy remedy = in_layers(exam.trial, "training=true", [](const LayerOutline& layer) {
    return layer.type == "batch_normalization" && layer.trainable();
  });
  std::vector<OperationEdit> edits;
  for (const Expr node : exam.anatomy.nodes) {
    const auto comes_in = [&](Expr input) { return input->origin != node->origin && exam.anatomy.is_fed(input); };
    if (node->origin->op != "batch_normalization" || std::ranges::none_of(node->inputs, comes_in)) continue;
    Axes axes = all_axes(node);
    std::erase(axes, 1);
    edits.push_back(
        {*node->origin, fmt::format("$o($0, mean($0, axis={0}), var($0, axis={0}), $3...)", to_string(axes))});
  }
  return joined(remedy, rewrite_operations(exam.config(), edits));
}

// Dropout leaves no trace in such a step, so the capture notes the mode.
Hypothesis noted_inference_mode(const Examination& exam, const Setting& note) {
  const int64_t step = note.member("step") ? note.member("step")->integer(1) : 1;
  Hypothesis found{.weight = kDefiniteFault,
                   .where = exam.trial.outline.optimizers[0].loss,
                   .evidence = fmt::format("from step {} on the model is trained in inference mode, in which dropout "
                                           "drops nothing and batch normalization learns no statistics",
                                           step),
                   .watch = exam.trial.outline.optimizers[0].loss,
                   .step = step,
                   .key = note.key()};
  found.advice = "call model.train() before training, and again after each evaluation; in Keras, pass training=True";
  const Remedy remedy = step == exam.trainer.calendar().first_step() ? with_batch_statistics(exam) : Remedy();
  if (!remedy.empty()) found.remedies = {joined({found.key + "=null"}, remedy)};
  return found;
}

Hypotheses inference_mode(const Examination& exam) {
  if (const std::optional<Setting> note = exam.config().root().member("inference_mode"))
    return {noted_inference_mode(exam, *note)};
  // Statistics that were learned earlier may be kept on purpose.
  const auto never_learns = [&](const LayerOutline& layer) {
    const Expr mean = exam.step.names.find(layer.weights + ".moving_mean");
    return mean && exam.step.names.knows(layer.weights + ".gamma.update") && exam.step.latest(mean) == mean &&
           std::ranges::all_of(mean->op->storage()->floats(), [](float value) { return value == 0; });
  };
  const auto layer = std::ranges::find_if(exam.trial.outline.layers, never_learns);
  if (layer == exam.trial.outline.layers.end()) return {};
  Hypothesis found{.weight = kDefiniteFault,
                   .where = layer->weights,
                   .evidence = fmt::format("{} is trained in inference mode, so it never normalizes", layer->weights),
                   .watch = layer->weights + ".moving_mean",
                   .remedies = {in_layers(exam.trial, "training=true", never_learns)},
                   .key = layer->key + ".training"};
  found.advice = "call the model with training=True";
  return {found};
}

// A plain model is graded in inference mode, and layer_rules.cpp knows its momentum.
Hypotheses stale_statistics(const Examination& exam) {
  constexpr double kLeastRise = 0.25;  // Of the first loss: one near 0 doubles easily.
  const std::vector<RunningStatistic>& statistics = exam.anatomy.running_statistics;
  const std::optional<double> skill = exam.trial.skill();
  const LossComparison* graded = exam.anatomy.graded();
  if (!exam.trial.outline.scripted || statistics.empty() || graded == nullptr || !skill || *skill >= kGoodSkill)
    return {};
  std::vector<Expr> of_batch(statistics.size());
  std::ranges::transform(statistics, of_batch.begin(), &RunningStatistic::of_batch);
  Experiment experiment(exam.trainer.pool(), {graded->loss}, of_batch);
  const double in_training = experiment.run()[0].at(0);
  size_t worst = 0;
  double worst_gap = 0;
  for (size_t i = 0; i < statistics.size(); ++i) {
    const std::span<float> running = statistics[i].variable->op->storage()->floats();
    const std::span<float> used = experiment.replaced(i).floats();
    double gap = 0;
    for (size_t k = 0; k < used.size(); ++k)
      gap += std::abs(used[k] - running[k]) / (std::abs(used[k]) + std::abs(running[k]) + 0.1);
    if (gap / static_cast<double>(used.size()) > worst_gap)
      std::tie(worst, worst_gap) = std::pair(i, gap / static_cast<double>(used.size()));
    std::ranges::copy(running, used.begin());
  }
  const double in_inference = experiment.run()[0].at(0);
  if (!(in_inference - in_training > std::abs(in_training) + kLeastRise * std::abs(exam.trial.vitals.losses[0].first)))
    return {};
  Hypothesis found = exam.fault_at(
      of_batch[worst],
      fmt::format(
          "a batch has a loss of {:.3g} with its own statistics, and of {:.3g} with the running ones of inference",
          in_training, in_inference),
      "use a momentum of 0.1 in PyTorch, which is 0.9 in Keras, and shuffled batches of 16 rows or more");
  found.watch = statistics[worst].variable->origin->name;
  if (const std::optional<Code> made = code_at(exam.config(), "step." + found.where)) found.code = made;
  Remedy remedy = in_layers(exam.trial, "momentum=0.9",
                            [](const LayerOutline& layer) { return layer.type == "batch_normalization"; });
  for (const Change* change : exam.trial.spec.step.all<Change>())
    for (const auto& [statistic, variable] : statistics)
      if (variable->origin->name == change->variable)
        remedy.push_back(
            fmt::format("{}=0.9 * {} + 0.1 * {}", change->value.where, change->variable, statistic->origin->name));
  found.remedies = {remedy};
  return {found};
}

}  // namespace

std::vector<StepRule> mode_rules() {
  return {
      {"inference-mode", inference_mode}, {"batch-statistics", stale_statistics}, {"vanishing-rate", vanishing_rate}};
}

}  // namespace tapdbg
