// What is wrong inside the model: how its layers are set up, and what flows through them.
#include <algorithm>

#include "tapdbg/config/json.h"
#include "tapdbg/doctor/remedies.h"

namespace tapdbg {
namespace {

// Apart from its activation.
bool is_linear_kind(const LayerOutline& layer) {
  const std::string& type = layer.type;
  return !layer.recurrent && type != "lambda" && type != "prelu" && type != "multiply" && type != "dot" &&
         !type.ends_with("attention") && type.find("max") == std::string::npos && !layer.setting.has("layers");
}

Hypotheses no_nonlinearity(const Trial& trial) {
  const std::vector<LayerOutline>& layers = trial.outline.layers;
  const LayerOutline* last = trial.outline.output_layer();
  const auto is_nonlinear = [](const LayerOutline& layer) {
    return layer.hidden && (layer.activation != "linear" || !is_linear_kind(layer));
  };
  if (last == nullptr || std::ranges::any_of(layers, is_nonlinear)) return {};
  const auto first = std::ranges::find_if(layers, is_hidden_projection);
  if (first == layers.end())
    return {{kLikely,
             last->output,
             "with 0 hidden layers, the model can only draw straight lines",
             trial.outline.y_pred,
             {{with_layer(trial, last - layers.data(), R"({"type":"dense","units":32,"activation":"relu"})")}}}};
  return {{kCause,
           first->output,
           fmt::format("{} {} layers with no activation between them do no more than one",
                       std::ranges::count(layers, true, &LayerOutline::has_kernel),
                       first->type == "dense" ? "dense" : "linear"),
           first->output,
           {in_layers(trial, "activation=relu", is_hidden_projection),
            in_layers(trial, "activation=tanh", is_hidden_projection)}}};
}

Hypotheses hidden_softmax(const Trial& trial) {
  const auto picked = [](const LayerOutline& layer) { return layer.hidden && layer.activation == "softmax"; };
  const auto first = std::ranges::find_if(trial.outline.layers, picked);
  if (first == trial.outline.layers.end()) return {};
  return {{kStrongCause,
           first->weights,
           "a softmax makes a hidden layer's units share a total of 1",
           first->output,
           {in_layers(trial, "activation=relu", picked), in_layers(trial, "activation=tanh", picked)}}};
}

Hypotheses no_bias(const Trial& trial) {
  const auto picked = [](const LayerOutline& layer) {
    const std::optional<Setting> biased = member_of(layer.setting, "use_bias");
    return biased && !biased->flag();
  };
  const auto first = std::ranges::find_if(trial.outline.layers, picked);
  if (first == trial.outline.layers.end() || trial.broken() || fits_training_rows(trial)) return {};
  return {{kCause,
           first->weights,
           fmt::format("{} has no bias, so an input of 0 gives 0 whatever it learns", first->weights),
           first->output,
           {in_layers(trial, "use_bias=true", picked)}}};
}

// Layer normalization takes away each sample's mean and scale, which is most of what a few values have to say.
Hypotheses narrow_normalization(const Trial& trial) {
  const Shape& shape = trial.survey->train.x.shape;
  int64_t width = shape.empty() ? 1 : shape.back();
  for (const LayerOutline& layer : trial.outline.layers) {
    if (layer.type == "layer_normalization" && layer.hidden && width <= 4)
      return {{kStrongCause,
               layer.weights,
               fmt::format("layer normalization takes the mean and scale out of rows with a width of {}", width),
               layer.output,
               {without_layer(layer)}}};
    if (layer.units > 0) width = layer.units;
    if (const auto size = member_of(layer.setting, "output_dim")) width = size->integer(1);
  }
  return {};
}

// A kernel's first values, in units of the size that keeps a signal as strong as it came in.
double starting_gain(const WeightVitals& kernel) {
  return root_mean_square(kernel.initial) * std::sqrt(kernel.fan_in());
}

// One hypothesis for all the weights that a chosen initializer started badly.
Hypotheses badly_initialized(const Trial& trial, double weight, std::string_view verdict,
                             bool (*is_bad)(const WeightVitals&)) {
  Hypotheses found;
  for (const WeightVitals& weights : trial.vitals.weights) {
    const LayerOutline& layer = trial.outline.layers[weights.layer];
    const std::string option = weights.name.substr(weights.name.rfind('.') + 1) + "_initializer";
    if (!trial.spec.weights.empty() || !layer.has_kernel || !layer.setting.has(option) || !is_bad(weights)) continue;
    if (found.empty())
      found.push_back({weight,
                       layer.weights,
                       fmt::format("{} starts with mean {:.3g} and deviation {:.3g}, {}", weights.name,
                                   weights.initial.mean, deviation(weights.initial), verdict),
                       weights.name,
                       {Remedy()},
                       1});
    found[0].remedies[0].push_back(
        fmt::format("{}.{}={}", layer.key, option, weights.is_kernel ? "glorot_uniform" : "zeros"));
  }
  return found;
}

Hypotheses equal_weights(const Trial& trial) {
  if (std::ranges::none_of(trial.outline.layers, is_hidden_projection)) return {};
  return badly_initialized(trial, kStrongCause, "so its units cannot learn different things",
                           [](const WeightVitals& weights) {
                             return weights.is_kernel && weights.initial.min == weights.initial.max &&
                                    (element_count(weights.shape) > 1 || weights.initial.max == 0);
                           });
}

Hypotheses large_weights(const Trial& trial) {
  return badly_initialized(trial, kStrongCause, "which is far too large", [](const WeightVitals& weights) {
    if (!weights.is_kernel) return root_mean_square(weights.initial) > 2;
    return starting_gain(weights) > 3 || std::abs(weights.initial.mean) * weights.fan_in() > 4;
  });
}

Hypotheses small_weights(const Trial& trial) {
  const auto faint = [](const WeightVitals& weights) { return weights.is_kernel && starting_gain(weights) < 0.4; };
  double gain = 1;
  for (const WeightVitals& weights : trial.vitals.weights)
    if (faint(weights)) gain *= starting_gain(weights);
  return badly_initialized(trial, gain < 1e-4 ? kCause : kSymptom, "so little of its input gets through", faint);
}

Hypotheses heavy_dropout(const Trial& trial) {
  const auto picked = [](const LayerOutline& layer) { return layer.hidden && layer.rate >= 0.3; };
  if (trial.outline.layers.empty()) return {};
  const LayerOutline& worst = *std::ranges::max_element(trial.outline.layers, {}, &LayerOutline::rate);
  if (!picked(worst)) return {};
  return {{worst.rate > 0.6 ? kStrongCause : kSymptom,
           worst.weights,
           fmt::format("dropout zeroes {} of its input at each step", percent(worst.rate)),
           worst.output + ".mask",
           {in_layers(trial, "rate=0.1", picked), in_layers(trial, "rate=0", picked)}}};
}

Hypotheses heavy_regularization(const Trial& trial) {
  if (fits_training_rows(trial)) return {};
  Hypothesis penalized{.weight = kCause, .remedies = {Remedy()}};
  for (const LayerOutline& layer : trial.outline.layers) {
    if (!layer.setting.is_object()) continue;
    for (const auto& [name, value] : layer.setting.members()) {
      if (!name.ends_with("_regularizer") || value.is_null()) continue;
      penalized.remedies[0].push_back(fmt::format("{}.{}=null", layer.key, name));
      if (!penalized.where.empty()) continue;
      penalized.where = layer.weights;
      penalized.evidence =
          fmt::format("{} is {}, and the model does not fit even its training rows", name, json_of(value.json()));
      penalized.watch = layer.weights + ".*";
    }
  }
  Hypotheses found{penalized};
  for (const OptimizerOutline& optimizer : trial.outline.optimizers)
    if (optimizer.weight_decay >= 0.05)
      found.push_back({kCause,
                       optimizer.loss,
                       fmt::format("a weight decay of {:g} pulls every weight to 0", optimizer.weight_decay),
                       "**.kernel",
                       {{optimizer.key + ".weight_decay=0"}}});
  return found;
}

Hypotheses batch_statistics(const Trial& trial) {
  const auto picked = [](const LayerOutline& layer) { return layer.type == "batch_normalization"; };
  const auto first = std::ranges::find_if(trial.outline.layers, picked);
  if (first == trial.outline.layers.end() || trial.broken()) return {};
  const std::string watch = first->weights + ".moving_variance";
  if (trial.spec.batch_size < 4)
    return {{kStrongCause,
             first->weights,
             fmt::format("batches of {} are too small to normalize", trial.spec.batch_size),
             watch,
             {{"batch_size=32"}}}};
  const std::optional<Setting> momentum = member_of(first->setting, "momentum");
  const double left = std::pow(momentum ? momentum->number() : 0.99, static_cast<double>(trial.vitals.steps));
  if (left < 0.05 || trial.vitals.cut_short) return {};
  return {{kLikely,
           first->weights,
           fmt::format("after {} steps the moving statistics are still {} their starting values", trial.vitals.steps,
                       percent(left)),
           watch,
           {in_layers(trial, "momentum=0.8", picked)}}};
}

// The layer of which most was stuck in all of the last windows, if that is at least half.
Hypotheses stuck_units(const Trial& trial, bool can_die) {
  constexpr size_t kWindows = 3;
  const UnitVitals* worst = nullptr;
  double share = 0.5;
  for (const UnitVitals& units : trial.vitals.units) {
    if (units.can_die != can_die || units.stuck.empty() || trial.vitals.steps < 4) continue;
    // Saturation is normal in an output that is confident, and in a recurrent state that holds a value.
    if (const LayerOutline& layer = trial.outline.layers[units.layer]; !can_die && (!layer.hidden || layer.recurrent))
      continue;
    const double lasting = std::ranges::min(std::span(units.stuck).last(std::min(kWindows, units.stuck.size())));
    if (lasting < share || (worst != nullptr && lasting == share)) continue;
    worst = &units;
    share = lasting;
  }
  if (worst == nullptr) return {};
  size_t since = worst->stuck.size();
  while (since > 0 && worst->stuck[since - 1] >= share) --since;
  const LayerOutline& layer = trial.outline.layers[worst->layer];
  const int64_t step = trial.vitals.window_starts[since];
  Hypothesis sign{.weight = share >= 0.9 ? kLikely : kWorkaround,
                  .where = layer.output,
                  .evidence = fmt::format("{} of {}'s {} from step {} on", percent(share), layer.output,
                                          can_die ? "units were never seen active" : "outputs were saturated", step),
                  .watch = fmt::format("mean({}, axis=0)", worst->watch),
                  .step = step,
                  .conclusive = share >= 0.95};
  Hypotheses found{lower_rate(trial.outline.optimizers[layer.trainer.value_or(0)], sign)};
  sign.remedies = {
      in_layers(trial, can_die ? "activation=leaky_relu" : "activation=relu", [&](const LayerOutline& other) {
        return other.hidden && !other.recurrent && other.activation == layer.activation;
      })};
  found.push_back(sign);
  return found;
}

Hypotheses no_gradient(const Trial& trial) {
  for (const WeightVitals& weights : trial.vitals.weights) {
    const LayerOutline& layer = trial.outline.layers[weights.layer];
    if (!(weights.is_kernel || layer.type == "embedding") || !layer.trainer || trial.broken()) continue;
    if (!layer.trainable)
      return {{kCause,
               layer.weights,
               fmt::format("{} is frozen, and got 0 updates in {} steps", weights.name, trial.vitals.steps),
               weights.name,
               {in_layers(trial, "trainable=true", [](const LayerOutline& other) { return !other.trainable; })}}};
    if (std::ranges::any_of(weights.gradient, [](double norm) { return norm > 0; })) continue;
    const std::string key = trial.outline.custom_step ? "step" : "model";
    return {{.weight = kLikely,
             .where = layer.weights,
             .evidence = fmt::format("the gradient of {} was 0 in all {} windows", weights.name,
                                     trial.vitals.window_starts.size()),
             .watch = weights.name + ".grad",
             .remedies = {rewritten(trial, key, "stop_gradient(", "(")},
             .step = 1,
             .conclusive = true,
             .key = layer.key}};
  }
  return {};
}

Hypotheses vanishing_gradients(const Trial& trial) {
  const auto saturates = [](const LayerOutline& layer) { return layer.hidden && layer.activation == "sigmoid"; };
  Hypotheses found;
  for (size_t optimizer = 0; optimizer < trial.outline.optimizers.size(); ++optimizer) {
    const std::vector<const WeightVitals*> kernels = trained_kernels(trial, optimizer);
    if (kernels.size() < 2) continue;
    const double ratio = kernels.front()->gradient[0] / kernels.back()->gradient[0];
    if (!(ratio > 0 && ratio < 0.25)) continue;
    const bool deep = std::ranges::count_if(trial.outline.layers, saturates) >= 3;
    found.push_back({deep && ratio < 0.03 ? kCause : kWorkaround,
                     trial.outline.layers[kernels.front()->layer].weights,
                     fmt::format("the gradient of {} starts at {:.2g} times that of {}", kernels.front()->name, ratio,
                                 kernels.back()->name),
                     fmt::format("norm({}.grad)", kernels.front()->name),
                     {in_layers(trial, "activation=tanh", saturates), in_layers(trial, "activation=relu", saturates)},
                     1});
  }
  return found;
}

Hypotheses narrow_layer(const Trial& trial) {
  const Remedy wider = wider_layers(trial);
  if (wider.empty() || trial.broken() || fits_training_rows(trial)) return {};
  const LayerOutline& narrowest = *std::ranges::min_element(trial.outline.layers, {}, [](const LayerOutline& layer) {
    return is_hidden_projection(layer) ? layer.units : kAmpleUnits;
  });
  return {{narrowest.units == 1   ? kCause
           : narrowest.units == 2 ? kSymptom
                                  : kWorkaround,
           narrowest.weights,
           fmt::format("{} has a width of {}, and the model does not fit even its training rows", narrowest.weights,
                       narrowest.units),
           narrowest.output,
           {with_key_first(narrowest.width_key(), wider)}}};
}

}  // namespace

std::vector<DoctorRule> layer_rules() {
  return {{"equal-weights", equal_weights},
          {"large-weights", large_weights},
          {"small-weights", small_weights},
          {"no-nonlinearity", no_nonlinearity},
          {"hidden-softmax", hidden_softmax},
          {"no-bias", no_bias},
          {"narrow-normalization", narrow_normalization},
          {"heavy-dropout", heavy_dropout},
          {"heavy-regularization", heavy_regularization},
          {"batch-statistics", batch_statistics},
          {"dead-units", [](const Trial& trial) { return stuck_units(trial, true); }},
          {"saturated-units", [](const Trial& trial) { return stuck_units(trial, false); }},
          {"no-gradient", no_gradient},
          {"vanishing-gradients", vanishing_gradients},
          {"narrow-layer", narrow_layer}};
}

}  // namespace tapdbg
