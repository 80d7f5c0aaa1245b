#include "tapdbg/doctor/signals.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>

#include "tapdbg/base/text.h"
#include "tapdbg/config/json.h"
#include "tapdbg/doctor/remedies.h"
#include "tapdbg/doctor/rewrite.h"
#include "tapdbg/json/json_line.h"

namespace tapdbg {
namespace {

// Starting gains. A state is multiplied by its kernel at every time step, so there a smaller one is too much.
constexpr double kLargeGain = 3;
constexpr double kLargeRecurrentGain = 1.5;
constexpr double kSmallGain = 0.4;
constexpr double kCrushingGain = 1e-4;  // Of all faint kernels together.
constexpr double kLargeSum = 4;         // Of the weights of one unit.
constexpr double kLargeBias = 2;
// Shares of a layer's units.
constexpr double kSuspectStuck = 0.5;
constexpr double kLikelyStuck = 0.9;
constexpr double kConclusiveStuck = 0.95;
// The first kernel's gradient over the last one's, and a state's at the first time step over its largest.
constexpr double kWeakGradient = 0.25;
constexpr double kVanishedGradient = 0.03;
constexpr double kFadedMemory = 0.01;

// A kernel's first values, in units of the size that keeps a signal as strong as it came in.
double starting_gain(const WeightVitals& kernel) { return root_mean_square(kernel.initial) * std::sqrt(kernel.fan_in); }

std::string last_part(const std::string& name) { return name.substr(name.rfind('.') + 1); }
bool is_bias(const WeightVitals& weights) { return last_part(weights.name).starts_with("bias"); }

// The option that chose a weight's starting values, and its default.
std::pair<std::string, std::string> initializer_of(const WeightVitals& weights) {
  const std::string name = last_part(weights.name);
  if (name == "recurrent_kernel") return {"recurrent_initializer", "orthogonal"};
  if (name == "embeddings") return {"embeddings_initializer", "random_uniform"};
  return {name.substr(0, name.find("_kernel")) + "_initializer", weights.is_kernel() ? "glorot_uniform" : "zeros"};
}

// Has the weights files leave these out, so that their initializers count.
Remedy left_out_of_files(const Trial& trial, const std::vector<std::string>& names) {
  Remedy remedy;
  for (const WeightsFile& file : trial.spec.weights) {
    std::vector<std::string> listed = file.except;
    std::ranges::copy_if(names, std::back_inserter(listed), [&](const std::string& name) {
      return file.model.empty() || name.starts_with(file.model + ".");
    });
    if (listed == file.except) continue;
    std::ranges::transform(listed, listed.begin(), json_string);
    remedy.push_back(fmt::format("{}.except=[{}]", dotted("weights", file.model), join(listed, ",")));
  }
  return remedy;
}

// A script's own weights have no initializer, so its first step draws them.
Remedy redrawn(const Trial& trial, const std::vector<const WeightVitals*>& parameters) {
  if (parameters.empty()) return {};
  std::string statements;
  for (const WeightVitals* weights : parameters) {
    const std::string fresh = weights->is_kernel() ? fmt::format("normal({}, stddev={:.3g})", to_string(weights->shape),
                                                                 1 / std::sqrt(weights->fan_in))
                                                   : "0";
    statements += fmt::format(R"json({{"assign":"{0}","value":"where(step == {1}, {2}, {0})"}},)json", weights->name,
                              trial.vitals.window_starts[0], fresh);
  }
  const std::string step = json_of(setting_at(trial.spec.config, "step")->json());
  if (step.find(statements) != std::string::npos) return {};
  return {"step=[" + statements + step.substr(1)};
}

// One hypothesis for all the weights that a chosen initializer started badly.
Hypotheses badly_initialized(const Trial& trial, double weight, std::string_view verdict,
                             const std::function<bool(const WeightVitals&)>& is_bad) {
  const WeightVitals* first = nullptr;
  Remedy remedy;
  std::vector<std::string> of_layers;
  std::vector<const WeightVitals*> parameters;
  for (const WeightVitals& weights : trial.vitals.weights) {
    if (!is_bad(weights) || trial.vitals.window_starts.empty()) continue;
    if (weights.layer) {
      const LayerOutline& layer = trial.outline.layers[*weights.layer];
      const auto [option, usual] = initializer_of(weights);
      if (!layer.setting.has(option) || !(layer.has_kernel || layer.type == "embedding")) continue;
      remedy.push_back(fmt::format("{}.{}={}", layer.key, option, usual));
      remedy.erase(std::unique(remedy.begin(), remedy.end()), remedy.end());
      of_layers.push_back(weights.name);
    } else if (weights.trained && (weights.is_kernel() || is_bias(weights))) {
      parameters.push_back(&weights);
    } else {
      continue;
    }
    if (first == nullptr) first = &weights;
  }
  if (first == nullptr) return {};
  return {{.weight = weight,
           .where = first->owner,
           .evidence = fmt::format("{} starts with mean {:.3g} and deviation {:.3g}, {}", first->name,
                                   first->initial.mean, deviation(first->initial), verdict),
           .watch = first->name,
           .remedies = {joined(joined(remedy, left_out_of_files(trial, of_layers)), redrawn(trial, parameters))},
           .step = trial.vitals.window_starts[0],
           .advice = fmt::format("leave {} to its default initializer", first->name)}};
}

bool is_hidden(const Trial& trial, const UnitVitals& units) {
  return !units.layer || (trial.outline.layers[*units.layer].hidden && !trial.outline.layers[*units.layer].recurrent);
}

// In every hidden layer that has the old one.
Remedy with_other_activation(const Trial& trial, const std::string& old_one, std::string_view activation) {
  const Remedy remedy = in_layers(trial, fmt::format("activation={}", activation), [&](const LayerOutline& layer) {
    return layer.hidden && !layer.recurrent && layer.activation == old_one;
  });
  std::vector<OperationEdit> edits;
  for (const UnitVitals& units : trial.vitals.units)
    if (!units.layer && units.activation == old_one) edits.push_back({units.origin, fmt::format("{}($0)", activation)});
  return joined(remedy, rewrite_operations(trial.spec.config, edits));
}

// The layer of which most was stuck in all of the last windows, if that is at least half.
Hypotheses stuck_units(const Trial& trial, bool can_die) {
  constexpr size_t kWindows = 3;
  const UnitVitals* worst = nullptr;
  double share = kSuspectStuck;
  for (const UnitVitals& units : trial.vitals.units) {
    if (units.can_die() != can_die || units.stuck.empty() || trial.vitals.steps < 4) continue;
    // Saturation is normal in an output that is confident, and in a recurrent state that holds a value.
    if (!can_die && !is_hidden(trial, units)) continue;
    const double lasting = std::ranges::min(std::span(units.stuck).last(std::min(kWindows, units.stuck.size())));
    if (lasting < share || (worst != nullptr && lasting == share)) continue;
    worst = &units;
    share = lasting;
  }
  if (worst == nullptr) return {};
  size_t since = worst->stuck.size();
  while (since > 0 && worst->stuck[since - 1] >= share) --since;
  const int64_t step = trial.vitals.window_starts[since];
  const bool attends = worst->activation == "softmax";
  Hypothesis sign{.weight = share >= kLikelyStuck ? kLikely : kWorkaround,
                  .where = worst->layer ? worst->output : worst->origin.name,
                  .evidence = fmt::format("{} of {}'s {} from step {} on", percent(share), worst->output,
                                          can_die   ? "units were never seen active"
                                          : attends ? "queries saw only one key"
                                                    : "outputs were saturated",
                                          step),
                  .watch = fmt::format("mean({}, axis=0)", worst->watch),
                  .step = step,
                  .conclusive = share >= kConclusiveStuck && !attends};
  const size_t optimizer = worst->layer ? trial.outline.layers[*worst->layer].trainer.value_or(0) : 0;
  Hypotheses found{lower_rate(trial.outline.optimizers[optimizer], sign)};
  if (attends) return found;
  sign.remedies = {with_other_activation(trial, worst->activation, can_die ? "leaky_relu" : "relu")};
  if (worst->layer && trial.outline.layers[*worst->layer].recurrent) sign.remedies = {with_bounded_states(trial)};
  if (worst->origin.code) sign.code = *worst->origin.code;
  found.push_back(sign);
  return found;
}

}  // namespace

Hypotheses equal_weights(const Trial& trial) {
  const std::vector<WeightVitals>& all = trial.vitals.weights;
  const bool has_table = std::ranges::count(trial.outline.layers, "embedding", &LayerOutline::type) > 0;
  if (std::ranges::count_if(all, &WeightVitals::is_kernel) < (has_table ? 1 : 2)) return {};
  return badly_initialized(trial, kStrongCause, "so its units cannot learn different things",
                           [](const WeightVitals& weights) {
                             return (weights.is_kernel() || last_part(weights.name) == "embeddings") &&
                                    weights.initial.min == weights.initial.max &&
                                    (element_count(weights.shape) > 1 || weights.initial.max == 0);
                           });
}

Hypotheses large_weights(const Trial& trial) {
  return badly_initialized(trial, kStrongCause, "which is far too large", [](const WeightVitals& weights) {
    if (!weights.is_kernel()) return root_mean_square(weights.initial) > kLargeBias;
    const bool recurs =
        last_part(weights.name) == "recurrent_kernel" || last_part(weights.name).starts_with("weight_hh");
    return starting_gain(weights) > (recurs ? kLargeRecurrentGain : kLargeGain) ||
           std::abs(weights.initial.mean) * weights.fan_in > kLargeSum;
  });
}

Hypotheses small_weights(const Trial& trial) {
  const auto faint = [](const WeightVitals& weights) {
    return weights.is_kernel() && starting_gain(weights) < kSmallGain;
  };
  double gain = 1;
  for (const WeightVitals& weights : trial.vitals.weights)
    if (faint(weights)) gain *= starting_gain(weights);
  return badly_initialized(trial, gain < kCrushingGain ? kCause : kSymptom, "so little of its input gets through",
                           faint);
}

Hypotheses dead_units(const Trial& trial) { return stuck_units(trial, true); }
Hypotheses saturated_units(const Trial& trial) { return stuck_units(trial, false); }

Hypotheses vanishing_gradients(const Trial& trial) {
  const auto saturates = [&](const UnitVitals& units) {
    return units.activation == "sigmoid" && is_hidden(trial, units);
  };
  const auto first = std::ranges::find_if(trial.vitals.units, saturates);
  Hypotheses found;
  for (size_t optimizer = 0; optimizer < trial.outline.optimizers.size(); ++optimizer) {
    const std::vector<const WeightVitals*> kernels = trained_kernels(trial, optimizer);
    if (kernels.size() < 2) continue;
    const double ratio = kernels.front()->gradient[0] / kernels.back()->gradient[0];
    if (!(ratio > 0 && ratio < kWeakGradient)) continue;
    const bool deep = std::ranges::count_if(trial.vitals.units, saturates) >= 3;
    found.push_back({deep && ratio < kVanishedGradient ? kCause : kWorkaround,
                     kernels.front()->owner,
                     fmt::format("the gradient of {} starts at {:.2g} times that of {}", kernels.front()->name, ratio,
                                 kernels.back()->name),
                     fmt::format("norm({}.grad)", kernels.front()->name),
                     {with_other_activation(trial, "sigmoid", "tanh"), with_other_activation(trial, "sigmoid", "relu")},
                     trial.vitals.window_starts[0]});
    if (first != trial.vitals.units.end() && first->origin.code) found.back().code = *first->origin.code;
  }
  return found;
}

Hypotheses short_memory(const Trial& trial) {
  Hypotheses found;
  for (const MemoryVitals& memory : trial.vitals.memories) {
    if (memory.reach.empty() || std::ranges::min(memory.reach) > kFadedMemory || fits_training_rows(trial)) continue;
    const LayerOutline& layer = trial.outline.layers[memory.layer];
    if (layer.type == "lstm") continue;
    const auto faintest = std::ranges::min_element(memory.reach);
    std::vector<std::string> names;
    for (const WeightVitals& weights : trial.vitals.weights)
      if (weights.layer == memory.layer) names.push_back(weights.name);
    const auto of_type = [&](std::string_view type) {
      return type == layer.type ? Remedy()
                                : joined({fmt::format("{}.type={}", layer.key, type)}, left_out_of_files(trial, names));
    };
    found.push_back({layer.type == "simple_rnn" ? kLikely : kWorkaround,
                     layer.output,
                     fmt::format("over {} time steps, the gradient of {}'s state fades to {:.2g} of its size",
                                 memory.length, layer.output, *faintest),
                     memory.watch,
                     {of_type("lstm"), of_type("gru")},
                     trial.vitals.window_starts[faintest - memory.reach.begin()]});
  }
  return found;
}

}  // namespace tapdbg
