// What is wrong inside the model: how its layers are set up, and what flows through them.
#include <algorithm>

#include "tapdbg/config/json.h"
#include "tapdbg/doctor/remedies.h"
#include "tapdbg/doctor/rewrite.h"
#include "tapdbg/doctor/signals.h"

namespace tapdbg {
namespace {

// Apart from its activation.
bool is_linear_kind(const LayerOutline& layer) {
  const std::string& type = layer.type;
  return !layer.recurrent && type != "lambda" && type != "prelu" && type != "multiply" && type != "dot" &&
         !type.ends_with("attention") && type.find("max") == std::string::npos && type != "shared";
}

Hypotheses written_without_activations(const Trial& trial) {
  const std::vector<Origin>& products = trial.vitals.products_in_a_row;
  Hypothesis found{.weight = kCause,
                   .where = products[0].name,
                   .evidence = fmt::format("{} linear layers with no activation between them do no more than one",
                                           products.size() + 1),
                   .watch = products[0].name};
  for (const char* activation : {"relu", "tanh"}) {
    std::vector<OperationEdit> edits;
    edits.reserve(products.size());
    for (const Origin& product : products)
      edits.push_back(
          {product, fmt::format(fmt::runtime(product.op == "@" ? "{}($0) @ $1" : "$o({}($0), $1...)"), activation)});
    found.remedies.push_back(rewrite_operations(trial.spec.config, edits));
  }
  if (products[0].code) found.code = *products[0].code;
  found.advice = "apply an activation, such as relu, to this layer's input";
  return {found};
}

Hypotheses no_nonlinearity(const Trial& trial) {
  if (!trial.vitals.products_in_a_row.empty()) return written_without_activations(trial);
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
    const std::optional<Setting> biased = layer.setting.member("use_bias");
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
  constexpr int64_t kNarrow = 4;
  const Shape& shape = trial.survey->train.x.shape;
  int64_t width = shape.empty() ? 1 : shape.back();
  for (const LayerOutline& layer : trial.outline.layers) {
    if (layer.type == "layer_normalization" && layer.hidden && width <= kNarrow)
      return {{kStrongCause,
               layer.weights,
               fmt::format("layer normalization takes the mean and scale out of rows with a width of {}", width),
               layer.output,
               {without_layer(layer)}}};
    if (layer.units > 0) width = layer.units;
    if (const auto size = layer.setting.member("output_dim")) width = size->integer(1);
  }
  return {};
}

// A recurrent layer forgets a sentence while it reads the padding after it, and a mean over time is watered down.
Hypotheses unmasked_padding(const Trial& trial) {
  constexpr double kLeastPadding = 0.25;
  const SampleTable& x = trial.survey->train.x;
  const auto picked = [](const LayerOutline& layer) {
    const std::optional<Setting> masks = layer.setting.member("mask_zero");
    return layer.type == "embedding" && !(masks && masks->flag());
  };
  const auto first = std::ranges::find_if(trial.outline.layers, picked);
  if (first == trial.outline.layers.end() || !trial.vitals.takes_ids || x.shape.size() != 1) return {};
  double padding = 0;
  for (int64_t i = 0; i < x.rows; ++i) {
    const std::span<const float> ids = x.row(i);
    const auto last = std::find_if(ids.rbegin(), ids.rend(), [](float id) { return id != 0; });
    padding += static_cast<double>(last - ids.rbegin()) / static_cast<double>(x.values.size());
  }
  if (padding < kLeastPadding) return {};
  return {{kCause,
           first->output,
           fmt::format("{} of the ids are zeros at the end of their row, which {} does not mask", percent(padding),
                       first->weights),
           fmt::format("mean({} == 0)", trial.outline.x),
           {in_layers(trial, "mask_zero=true", picked)}}};
}

Hypotheses heavy_dropout(const Trial& trial) {
  constexpr double kHeavyRate = 0.3;
  constexpr double kCrushingRate = 0.6;
  const auto picked = [](const LayerOutline& layer) { return layer.hidden && layer.rate >= kHeavyRate; };
  if (trial.outline.layers.empty()) return {};
  const LayerOutline& worst = *std::ranges::max_element(trial.outline.layers, {}, &LayerOutline::rate);
  if (!picked(worst)) return {};
  return {{worst.rate > kCrushingRate ? kStrongCause : kSymptom,
           worst.weights,
           fmt::format("dropout zeroes {} of its input at each step", percent(worst.rate)),
           worst.output + ".mask",
           {in_layers(trial, "rate=0.1", picked), in_layers(trial, "rate=0", picked)}}};
}

Hypotheses heavy_regularization(const Trial& trial) {
  constexpr double kHeavyDecay = 0.05;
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
    if (optimizer.weight_decay >= kHeavyDecay)
      found.push_back({kCause,
                       optimizer.loss,
                       fmt::format("a weight decay of {:g} pulls every weight to 0", optimizer.weight_decay),
                       "**.kernel",
                       {{optimizer.key + ".weight_decay=0"}}});
  return found;
}

Hypotheses batch_statistics(const Trial& trial) {
  constexpr int64_t kFewestRows = 4;
  constexpr double kDefaultMomentum = 0.99;
  constexpr double kStaleShare = 0.05;  // Of the statistics' first values, at the end.
  const auto picked = [](const LayerOutline& layer) { return layer.type == "batch_normalization"; };
  const auto first = std::ranges::find_if(trial.outline.layers, picked);
  if (first == trial.outline.layers.end() || trial.broken()) return {};
  const std::string watch = first->weights + ".moving_variance";
  if (trial.spec.batch_size < kFewestRows)
    return {{kStrongCause,
             first->weights,
             fmt::format("batches of {} are too small to normalize", trial.spec.batch_size),
             watch,
             {{"batch_size=32"}}}};
  const std::optional<Setting> momentum = first->setting.member("momentum");
  const double left =
      std::pow(momentum ? momentum->number() : kDefaultMomentum, static_cast<double>(trial.vitals.steps));
  if (left < kStaleShare || trial.vitals.cut_short) return {};
  return {{kLikely,
           first->weights,
           fmt::format("after {} steps the moving statistics are still {} their starting values", trial.vitals.steps,
                       percent(left)),
           watch,
           {in_layers(trial, "momentum=0.8", picked)}}};
}

Remedy unfrozen(const Trial& trial) {
  Remedy remedy;
  for (const LayerOutline& layer : trial.outline.layers)
    if (const std::string change = layer.frozen_key + ".trainable=true";
        !layer.trainable() && std::ranges::count(remedy, change) == 0)
      remedy.push_back(change);
  return remedy;
}

Hypotheses no_gradient(const Trial& trial) {
  for (const WeightVitals& weights : trial.vitals.weights) {
    if (!weights.layer) continue;
    const LayerOutline& layer = trial.outline.layers[*weights.layer];
    if (!(weights.is_kernel() || layer.type == "embedding") || !layer.trainer || trial.broken()) continue;
    if (!layer.trainable())
      return {{kCause,
               layer.weights,
               fmt::format("{} is frozen, and got 0 updates in {} steps", weights.name, trial.vitals.steps),
               weights.name,
               {unfrozen(trial)}}};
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
          {"unmasked-padding", unmasked_padding},
          {"heavy-dropout", heavy_dropout},
          {"heavy-regularization", heavy_regularization},
          {"batch-statistics", batch_statistics},
          {"dead-units", dead_units},
          {"saturated-units", saturated_units},
          {"no-gradient", no_gradient},
          {"vanishing-gradients", vanishing_gradients},
          {"short-memory", short_memory},
          {"narrow-layer", narrow_layer}};
}

}  // namespace tapdbg
