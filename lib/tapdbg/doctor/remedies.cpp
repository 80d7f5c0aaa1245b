#include "tapdbg/doctor/remedies.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "tapdbg/base/text.h"
#include "tapdbg/config/json.h"
#include "tapdbg/json/json_line.h"

namespace tapdbg {
namespace {

double usual_rate(const OptimizerOutline& optimizer) {
  if (optimizer.type.ends_with("adadelta")) return 0.1;
  return optimizer.type.ends_with("sgd") || optimizer.type.ends_with("adagrad") ? 0.01 : 0.001;
}

Hypothesis rate_hypothesis(const OptimizerOutline& optimizer, std::vector<double> rates, Hypothesis hypothesis) {
  if (!optimizer.rate) rates = {usual_rate(optimizer), usual_rate(optimizer) * 10};
  for (const double rate : rates)
    hypothesis.remedies.push_back({fmt::format("{}.learning_rate={:.3g}", optimizer.key, rate)});
  hypothesis.evidence +=
      optimizer.rate ? fmt::format(", with {} at a rate of {:g}", optimizer.type, *optimizer.rate) : "";
  return hypothesis;
}

std::string number_list(const std::vector<std::string>& numbers) {
  return numbers.size() == 1 ? numbers[0] : fmt::format("[{}]", join(numbers));
}

}  // namespace

Remedy joined(Remedy first, const Remedy& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Remedy with_key_first(const std::string& key, Remedy remedy) {
  std::stable_partition(remedy.begin(), remedy.end(),
                        [&](const std::string& change) { return key_of_change(change) == key; });
  return remedy;
}

Config with_remedy(Config config, const Remedy& remedy) {
  for (const std::string& change : remedy) config = config.with(change);
  return config;
}

std::string preprocess_with(const Trial& trial, const std::string& assignment) {
  std::string lines;
  for (const Expression& line : trial.spec.preprocess) lines += json_string(line.text) + ",";
  return fmt::format("data.preprocess=[{}{}]", lines, json_string(assignment));
}

bool can_standardize_inputs(const Trial& trial) {
  const Outline& outline = trial.outline;
  const std::string first = outline.input_layer_type();
  const bool holds_ids = trial.vitals.takes_ids || first == "embedding";
  const std::optional<Normalization> given = trial.spec.data->normalize.of(outline.input.key);
  return !trial.survey->train.features.empty() && given != Normalization::standard && given != Normalization::mixed &&
         first != "normalization" && first != "rescaling" && first != "masking" && !holds_ids;
}

std::string normalized_input(const Trial& trial, std::string_view how) {
  return fmt::format("{}={}", dotted("data.normalize", trial.outline.input.key), how);
}

std::string standardized_input(const Trial& trial) {
  return normalized_input(trial, std::ranges::any_of(trial.survey->train.features, is_flag) ? "mixed" : "standard");
}

Remedy standardized(const Trial& trial, const std::string& name, const SampleTable& values) {
  constexpr int64_t kMostListed = 16;
  const int64_t last = values.shape.empty() ? 1 : values.shape.back();
  const int64_t columns = last <= (values.shape.size() == 1 ? kMostListed : kMostListed / 4) ? last : 1;
  std::vector<std::string> centres;
  std::vector<std::string> widths;
  for (const Spread& spread :
       SampleTable{std::ssize(values.values) / columns, {columns}, values.values}.column_spreads()) {
    centres.push_back(fmt::format("{:.6g}", spread.mean));
    widths.push_back(fmt::format("{:.4g}", spread.variance > 0 ? std::sqrt(spread.variance) : 1));
  }
  return {
      preprocess_with(trial, fmt::format("{0} = ({0} - {1}) / {2}", name, number_list(centres), number_list(widths)))};
}

Remedy standardized_targets(const Trial& trial) {
  if (trial.survey->goal != Goal::amounts || trial.outline.loss == "poisson") return {};
  return standardized(trial, trial.outline.y_true, trial.survey->train.y);
}

SuitableHead suitable_head(const Trial& trial) {
  const DataSurvey& survey = *trial.survey;
  const Outline& outline = trial.outline;
  int64_t columns = survey.train.y.shape.empty() ? 1 : survey.train.y.shape.back();
  // The targets of an image or a sequence may lack the last axis of 1.
  if (trial.vitals.train && trial.vitals.train->elementwise && outline.output_layer()->units == 1) columns = 1;
  if (survey.goal == Goal::amounts) {
    if (outline.loss == "poisson" && survey.train.targets.min >= 0) return {columns, "exponential", outline.loss};
    constexpr std::array kDistances{"mean_absolute_error", "huber", "log_cosh"};
    return {columns, "linear", std::ranges::count(kDistances, outline.loss) > 0 ? outline.loss : "mean_squared_error"};
  }
  if (survey.goal == Goal::flags) return {columns, "sigmoid", "binary_crossentropy"};
  if (survey.one_hot) return {columns, "softmax", "categorical_crossentropy"};
  if (survey.classes.size() <= 2 && outline.output_layer()->units == 1) return {1, "sigmoid", "binary_crossentropy"};
  const bool usable_ids = renumbered_labels(trial).empty();
  return {usable_ids ? static_cast<int64_t>(survey.classes.back()) + 1 : survey.class_count(), "softmax",
          outline.labels == Loss::Labels::ids || (outline.labels == Loss::Labels::one_hot && usable_ids)
              ? outline.loss
              : "sparse_categorical_crossentropy"};
}

Remedy renumbered_labels(const Trial& trial) {
  const std::vector<float>& classes = trial.survey->classes;
  const auto count = static_cast<float>(classes.size());
  if (trial.survey->one_hot || classes.size() < 2 || (classes[0] == 0 && classes.back() == count - 1)) return {};
  const std::string& name = trial.outline.y_true;
  const float gap = classes[1] - classes[0];
  if (std::ranges::adjacent_find(classes, [=](float a, float b) { return b - a != gap; }) == classes.end()) {
    const std::string shifted = fmt::format("{} {} {}", name, classes[0] < 0 ? '+' : '-', std::abs(classes[0]));
    return {preprocess_with(trial, name + " = " + (gap == 1 ? shifted : fmt::format("({}) / {}", shifted, gap)))};
  }
  if (classes.size() > 32) return {};
  std::vector<std::string> passed;
  for (const float label : std::span(classes).subspan(1))
    passed.push_back(fmt::format("where({} >= {}, 1, 0)", name, label));
  return {preprocess_with(trial, name + " = " + join(passed, " + "))};
}

Remedy switch_to_suitable_head(const Trial& trial, const std::string& first_key) {
  const Outline& outline = trial.outline;
  if (outline.output_layer() == nullptr || trial.survey->goal == Goal::unknown) return {};
  const SuitableHead head = suitable_head(trial);
  const bool keeps_loss = head.loss == outline.loss || outline.loss.empty();
  Remedy remedy;
  if (outline.output_layer()->units != head.units)
    remedy.push_back(fmt::format("{}={}", outline.output_layer()->width_key(), head.units));
  for (const LayerOutline& layer : outline.head()) {
    const bool activates = &layer == outline.last_activation() && !(keeps_loss && outline.from_logits);
    const std::string wanted = activates ? head.activation : "linear";
    if (layer.activation != wanted) std::ranges::copy(with_activation(layer, wanted), std::back_inserter(remedy));
  }
  if (!keeps_loss) remedy.push_back(outline.loss_key + "=" + head.loss);
  if (const auto& forms = trial.spec.data->labels; !keeps_loss && forms.of(outline.target.key))
    remedy.push_back(dotted("data.labels", forms.all ? "" : outline.target.key) + "=null");
  return with_key_first(first_key, joined(remedy, renumbered_labels(trial)));
}

Remedy in_layers(const Trial& trial, const std::string& assignment,
                 const std::function<bool(const LayerOutline&)>& wanted) {
  Remedy remedy;
  for (const LayerOutline& layer : trial.outline.layers)
    if (wanted(layer)) remedy.push_back(fmt::format("{}.{}", layer.key, assignment));
  return remedy;
}

Remedy wider_layers(const Trial& trial) {
  Remedy remedy;
  for (const LayerOutline& layer : trial.outline.layers)
    if (is_hidden_projection(layer) && layer.units < kAmpleUnits)
      remedy.push_back(fmt::format("{}={}", layer.width_key(), kAmpleUnits));
  return remedy;
}

std::string with_layer(const Trial& trial, size_t position, std::string_view layer) {
  const std::vector<LayerOutline>& all = trial.outline.layers;
  Json model = trial.spec.config.root().json()["model"];
  model.insert(position < all.size() ? model.begin() + static_cast<ptrdiff_t>(all[position].position) : model.end(),
               Json::parse(layer));
  return "model=" + json_of(model);
}

Remedy with_activation(const LayerOutline& layer, std::string_view activation) {
  Remedy remedy;
  if (layer.type == "softmax") remedy.push_back(layer.key + ".type=activation");
  if (layer.type == "softmax" && layer.setting.has("axis")) remedy.push_back(layer.key + ".axis=null");
  remedy.push_back(fmt::format("{}.activation={}", layer.key, activation));
  return remedy;
}

Remedy without_layer(const LayerOutline& layer) {
  return {layer.key + R"(={"type":"activation","activation":"linear"})"};
}

Remedy rewritten(const Trial& trial, const std::string& key, std::string_view old_text, std::string_view new_text) {
  const std::optional<Setting> setting = setting_at(trial.spec.config, key);
  std::string text = setting ? json_of(setting->json()) : "";
  if (text.find(old_text) == std::string::npos) return {};
  for (size_t at = text.find(old_text); at != std::string::npos; at = text.find(old_text, at + new_text.size()))
    text.replace(at, old_text.size(), new_text);
  return {fmt::format("{}={}", key, text)};
}

Remedy with_bounded_states(const Trial& trial) {
  return in_layers(trial, "activation=tanh", [](const LayerOutline& layer) {
    return layer.recurrent && layer.activation != "tanh" && layer.activation != "sigmoid" && layer.hidden;
  });
}

Hypothesis with_remedies(Hypothesis sign, double weight, std::vector<Remedy> remedies) {
  sign.weight = weight;
  sign.remedies = std::move(remedies);
  return sign;
}

Hypothesis lower_rate(const OptimizerOutline& optimizer, Hypothesis sign) {
  const double usual = usual_rate(optimizer);
  const double rate = optimizer.rate.value_or(usual);
  sign.weight = rate >= 200 * usual ? kStrongCause : rate >= 50 * usual ? kCause : kSymptom;
  return rate_hypothesis(optimizer,
                         rate > 100 * usual ? std::vector{10 * usual, usual} : std::vector{rate / 10, rate / 100},
                         std::move(sign));
}

Hypothesis higher_rate(const OptimizerOutline& optimizer, Hypothesis sign) {
  const double usual = usual_rate(optimizer);
  const double rate = optimizer.rate.value_or(usual);
  std::vector<double> rates;
  for (const double factor : {1, 10, 50})
    if (usual * factor >= 2 * rate) rates.push_back(usual * factor);
  sign.weight = rate <= usual / 50 ? kStrongCause : rate <= usual / 5 ? kCause : kSymptom;
  return rate_hypothesis(optimizer, rates, std::move(sign));
}

std::vector<Remedy> adam_instead(const OptimizerOutline& optimizer, double highest_rate) {
  std::vector<Remedy> remedies;
  for (const double rate : {0.01, 0.001})
    if (!optimizer.plain_adam && rate <= highest_rate)
      remedies.push_back({fmt::format(R"({}={{"type":"adam","learning_rate":{}}})", optimizer.key, rate)});
  return remedies;
}

Hypotheses calmer_steps(const Trial& trial, const OptimizerOutline& optimizer, const Hypothesis& sign) {
  return {with_remedies(sign, kLikely, {with_bounded_states(trial)}), lower_rate(optimizer, sign),
          with_remedies(sign, kSymptom, adam_instead(optimizer, optimizer.rate.value_or(usual_rate(optimizer))))};
}

std::vector<Remedy> longer_runs(const Trial& trial) {
  if (trial.vitals.cut_short || trial.vitals.steps == 0) return {};
  const int64_t factor = std::max<int64_t>(4, 400 / trial.vitals.steps);
  return {{fmt::format("epochs={}", trial.spec.epochs * factor)},
          {fmt::format("epochs={}", trial.spec.epochs * factor * 5)}};
}

}  // namespace tapdbg
