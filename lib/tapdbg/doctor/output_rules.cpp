// Whether the end of the model, the loss and the targets fit each other.
#include <algorithm>
#include <array>
#include <set>

#include "tapdbg/base/text.h"
#include "tapdbg/config/json.h"
#include "tapdbg/doctor/remedies.h"

namespace tapdbg {
namespace {

bool gives_probabilities(const LayerOutline& layer) {
  return layer.activation == "softmax" || layer.activation == "sparsemax" || layer.activation == "sigmoid" ||
         layer.activation == "hard_sigmoid";
}

bool wants_classes(const Outline& outline) {
  return outline.labels == Loss::Labels::ids || outline.labels == Loss::Labels::one_hot;
}

// For the rules that need a plain model with a head, and targets.
template <Hypotheses (*kRule)(const Trial&, const Outline&, const DataSurvey&)>
Hypotheses at_the_output(const Trial& trial) {
  if (trial.outline.output_layer() == nullptr || trial.survey->goal == Goal::unknown) return {};
  return kRule(trial, trial.outline, *trial.survey);
}

Hypotheses misfit(const Trial& trial, double weight, const std::string& key, std::string evidence) {
  const bool in_targets = key.starts_with("data");
  return {{weight,
           key == trial.outline.loss_key ? dotted("loss", trial.outline.output)
           : in_targets                  ? trial.outline.y_true
                                         : trial.outline.last_activation()->output,
           std::move(evidence),
           in_targets ? trial.outline.y_true : trial.outline.y_pred,
           {switch_to_suitable_head(trial, key)}}};
}

std::string activation_key(const Outline& outline) { return outline.last_activation()->key + ".activation"; }

std::string describe_targets(const DataSurvey& survey) {
  if (survey.goal == Goal::classes)
    return fmt::format("{} classes{}", survey.class_count(), survey.one_hot ? " in one-hot rows" : "");
  if (survey.goal == Goal::flags) return fmt::format("{} independent flags", survey.train.y.columns());
  return fmt::format("amounts from {:.4g} to {:.4g}", survey.train.targets.min, survey.train.targets.max);
}

Hypotheses output_width(const Trial& trial, const Outline& outline, const DataSurvey& survey) {
  const int64_t units = outline.output_layer()->units;
  const int64_t wanted = suitable_head(trial).units;
  bool fits = units == wanted || (outline.loss.empty() && !trial.refusal);
  if (survey.goal == Goal::classes && !survey.one_hot)
    fits = fits || (wants_classes(outline) && units >= survey.class_count()) ||
           (units == 1 && !outline.uses_crossentropy() && !gives_probabilities(*outline.last_activation()) &&
            !wants_classes(outline));
  if (fits) return {};
  return misfit(trial, kDefiniteFault, outline.output_layer()->width_key(),
                fmt::format("the output has a width of {}, but the targets are {}, which take {}", units,
                            describe_targets(survey), wanted));
}

Hypotheses softmax_on_one_unit(const Trial& trial, const Outline& outline, const DataSurvey&) {
  if (outline.output_layer()->units != 1 || !outline.last_activation()->activation.ends_with("softmax")) return {};
  return misfit(trial, kDefiniteFault, activation_key(outline),
                "a softmax over 1 unit gives the same value for every input");
}

Hypotheses label_range(const Trial& trial, const Outline& outline, const DataSurvey& survey) {
  if (survey.goal != Goal::classes || survey.one_hot || outline.labels == Loss::Labels::values) return {};
  const auto most = static_cast<float>(wants_classes(outline) ? outline.output_layer()->units - 1 : 1);
  const auto outside = [&](float label) { return label != outline.ignored_class && (label < 0 || label > most); };
  if (std::ranges::none_of(survey.classes, outside) || renumbered_labels(trial).empty()) return {};
  return misfit(trial, kDefiniteFault, "data.preprocess",
                fmt::format("the labels run from {} to {}, but {} takes 0 to {} here", survey.classes.front(),
                            survey.classes.back(), outline.loss, most));
}

Hypotheses loss_mismatch(const Trial& trial, const Outline& outline, const DataSurvey& survey) {
  if (outline.loss.empty() || outline.loss == suitable_head(trial).loss) return {};
  const Spread& targets = survey.train.targets;
  const bool binary = outline.labels == Loss::Labels::binary;
  const bool ids_against_columns =
      survey.goal == Goal::classes && !survey.one_hot && outline.output_layer()->units > 1 && !wants_classes(outline);
  const bool impossible =
      ids_against_columns || (survey.goal == Goal::amounts && binary && (targets.min < 0 || targets.max > 1)) ||
      (wants_classes(outline) && (survey.goal != Goal::classes || outline.output_layer()->units == 1)) ||
      (survey.one_hot && outline.labels == Loss::Labels::ids);
  return misfit(
      trial, impossible ? kDefiniteFault : kLikely, outline.loss_key,
      fmt::format("{} {} {} at an output of width {}", outline.loss, impossible ? "cannot learn" : "is a poor fit for",
                  describe_targets(survey), outline.output_layer()->units));
}

// A wrong sign, say, or a threshold that stops the gradient.
Hypotheses custom_loss(const Trial& trial, const Outline& outline, const DataSurvey&) {
  // Predictions that follow the targets show that the loss does its work, even if it is not the one that is graded.
  if (!outline.loss.empty() || !learned_nothing(trial) || trial.vitals.train->agreement > 0.3) return {};
  const LossVitals& loss = trial.vitals.losses[0];
  return {{kSymptom,
           "loss",
           fmt::format("the loss went from {:.3g} to {:.3g}, and {} is still {:.3g}", loss.first, loss.last(),
                       trial.vitals.train->metric, trial.vitals.train->value),
           "loss",
           {{outline.loss_key + "=" + suitable_head(trial).loss}}}};
}

Hypotheses logits_as_probabilities(const Trial& trial, const Outline& outline, const DataSurvey&) {
  if (!outline.uses_crossentropy() || outline.from_logits || gives_probabilities(*outline.last_activation())) return {};
  return misfit(trial, kDefiniteFault, activation_key(outline),
                fmt::format("{} takes probabilities from 0 to 1, but the output is {}", outline.loss,
                            outline.last_activation()->activation));
}

Hypotheses probabilities_as_logits(const Trial& trial, const Outline& outline, const DataSurvey&) {
  const LayerOutline& last = *outline.last_activation();
  if (!outline.from_logits || !gives_probabilities(last)) return {};
  return {
      {kDefiniteFault,
       last.output,
       fmt::format("the loss has from_logits, but {} has made the output probabilities from 0 to 1", last.activation),
       trial.outline.y_pred,
       {{outline.loss_key + ".from_logits=false"}}}};
}

Hypotheses stacked_activations(const Trial&, const Outline& outline, const DataSurvey&) {
  const LayerOutline& last = *outline.last_activation();
  for (const LayerOutline& layer : outline.head()) {
    if (layer.activation == "linear" || &layer == &last) continue;
    return {{gives_probabilities(layer) ? kDefiniteFault : kStrongCause,
             layer.output,
             fmt::format("the output goes through 2 activations, {} and then {}", layer.activation, last.activation),
             layer.output,
             {with_activation(layer, "linear")}}};
  }
  return {};
}

Hypotheses output_range(const Trial& trial, const Outline& outline, const DataSurvey& survey) {
  const SampleTable& y = survey.train.y;
  const std::string& activation = outline.last_activation()->activation;
  if (outline.labels == Loss::Labels::ids || outline.output_layer()->units != (y.shape.empty() ? 1 : y.shape.back()))
    return {};
  if (activation == "softmax" && y.shape.size() == 1 && y.columns() > 1 && !rows_sum_to_one(y))
    return misfit(trial, kDefiniteFault, activation_key(outline),
                  fmt::format("a softmax sums to 1, but the targets are {} and do not", describe_targets(survey)));
  const std::optional<std::string> evidence = targets_beyond(activation, y.values, survey.train.targets);
  if (!evidence) return {};
  return misfit(trial, outline.loss.empty() ? kCause : kDefiniteFault, activation_key(outline), *evidence);
}

Hypotheses output_activation(const Trial& trial, const Outline& outline, const DataSurvey& survey) {
  const std::string& activation = outline.last_activation()->activation;
  const SuitableHead head = suitable_head(trial);
  if (outline.loss.empty() || activation == head.activation || (outline.from_logits && activation == "linear"))
    return {};
  // A relu that starts below 0 stays there.
  const double weight = activation == "relu" ? kStrongCause : outline.uses_crossentropy() ? kCause : kLikely;
  return misfit(
      trial, weight, activation_key(outline),
      fmt::format("the output is {}, but {} call for {}", activation, describe_targets(survey), head.activation));
}

// A mean over positions makes up for the values that are dropped.
bool is_pooled_later(const Outline& outline, const LayerOutline& layer) {
  return std::ranges::any_of(
      outline.head(), [&](const LayerOutline& later) { return &later > &layer && later.type.starts_with("global_"); });
}

Hypotheses output_dropout(const Trial&, const Outline& outline, const DataSurvey&) {
  for (const LayerOutline& layer : outline.head())
    if (layer.rate > 0 && !is_pooled_later(outline, layer))
      return {{kDefiniteFault,
               layer.output,
               fmt::format("dropout zeroes {} of the outputs themselves", percent(layer.rate)),
               layer.output + ".mask",
               {{layer.key + ".rate=0"}}}};
  return {};
}

Hypotheses output_normalization(const Trial&, const Outline& outline, const DataSurvey&) {
  for (const LayerOutline& layer : outline.head())
    if (layer.type.ends_with("_normalization"))
      return {{&layer > outline.last_activation() ? kStrongCause : kSymptom,
               layer.output,
               fmt::format("{} moves the outputs themselves to mean 0 and deviation 1", layer.type),
               layer.output,
               {without_layer(layer)}}};
  return {};
}

bool counts_hits(const std::string& metric) {
  constexpr std::array kWords{"acc",       "auc",       "precision", "recall",     "score",
                              "positives", "negatives", "iou",       "specificity"};
  const std::string name = lower_case(metric);
  return !name.starts_with("r2") &&
         std::ranges::any_of(kWords, [&](const char* word) { return name.find(word) != std::string::npos; });
}

// The list that a metric stands in, with mean_absolute_error in place of those that count hits.
Remedy with_metric_of_amounts(const Trial& trial, const std::string& key, const std::set<std::string>& wrong) {
  const std::optional<Setting> list = setting_at(trial.spec.config, key);
  if (!list) return {};
  std::vector<std::string> kept;
  for (const Setting& entry : list->one_or_more())
    if (const std::string text = json_of(entry.json()); !wrong.contains(text)) kept.push_back(text);
  if (kept.empty()) kept.emplace_back(R"("mean_absolute_error")");
  return {fmt::format("{}=[{}]", key, join(kept, ","))};
}

Hypotheses metric_mismatch(const Trial& trial) {
  const DataSurvey& survey = *trial.survey;
  const std::optional<Grade>& grade = trial.vitals.train;
  const Outline& outline = trial.outline;
  if (survey.goal != Goal::amounts || !grade || !grade->elementwise ||
      (survey.train.y.columns() > 1 && rows_sum_to_one(survey.train.y)))
    return {};
  const Metric* first = nullptr;
  std::set<std::string> wrong;
  for (const Metric& metric : trial.spec.step.metrics) {
    const std::optional<Setting> type = metric.setting.is_text() ? metric.setting : metric.setting.member("type");
    const bool built_in = metric.formula.higher_is_better.has_value() && type;
    if (!built_in || metric.output.value_or(outline.output) != outline.output || !counts_hits(type->text())) continue;
    wrong.insert(json_of(metric.setting.json()));
    if (first == nullptr) first = &metric;
  }
  if (first == nullptr) return {};
  std::string key = first->weighted ? "weighted_metrics" : "metrics";
  if (const auto given = setting_at(trial.spec.config, key); given && given->is_object() && !given->has("type"))
    key = dotted(key, outline.output.empty() ? given->members()[0].first : outline.output);
  const Remedy replaced = with_metric_of_amounts(trial, key, wrong);
  return {{.weight = kDefiniteFault,
           .where = first->name,
           .evidence = fmt::format("{} counts hits among classes, but the targets are {}", first->name,
                                   describe_targets(survey)),
           .watch = first->name,
           .remedies = {replaced, joined(replaced, rewritten(trial, "callbacks", first->name, "loss"))},
           .key = key}};
}

// The ways to get one prediction for each sample from a model that gives one for each position or time step.
std::vector<Remedy> without_inner_axes(const Trial& trial) {
  const std::vector<LayerOutline>& layers = trial.outline.layers;
  const bool embeds = layers[0].type == "embedding";
  if (trial.outline.custom_step || (trial.survey->train.x.shape.size() <= 1 && !embeds)) return {};
  const auto flatten_at = [&](size_t position) { return Remedy{with_layer(trial, position, R"({"type":"flatten"})")}; };
  const auto needs_axes = [](const LayerOutline& layer) { return layer.has_kernel && layer.type != "dense"; };
  const auto last = std::find_if(layers.rbegin(), layers.rend(), needs_axes);
  if (last == layers.rend()) return {flatten_at(embeds ? 1 : 0)};
  const auto dense = std::ranges::find(last.base(), layers.end(), true, &LayerOutline::has_kernel);
  return {last->recurrent ? Remedy{last->key + ".return_sequences=false"} : Remedy(),
          flatten_at(dense - layers.begin())};
}

// What `train` refuses, where no rule above knows better; or a target that is broadcast over a whole sequence.
Hypotheses shape_mismatch(const Trial& trial) {
  const Outline& outline = trial.outline;
  if (outline.loss.empty()) return {};
  Hypothesis found{.where = outline.y_pred, .watch = outline.y_pred, .remedies = without_inner_axes(trial)};
  if (trial.refusal) {
    if (trial.refusal->place() != outline.loss_key && trial.refusal->kind() != ErrorKind::label) return {};
    found.weight = kDefiniteFault;
    found.evidence = refusal_of(trial);
    found.conclusive = true;
    if (found.remedies.empty()) found.key = outline.loss_key;
    return {found};
  }
  const std::optional<Grade>& grade = trial.vitals.train;
  if (!grade || grade->elementwise || outline.output_layer() == nullptr || outline.output_layer()->units != 1)
    return {};
  found.weight = kStrongCause;
  found.evidence = "a sample has 1 target, and the loss sets it against a prediction for every position";
  return {found};
}

}  // namespace

std::vector<DoctorRule> output_rules() {
  return {{"output-width", at_the_output<output_width>},
          {"softmax-on-one-unit", at_the_output<softmax_on_one_unit>},
          {"label-range", at_the_output<label_range>},
          {"stacked-activations", at_the_output<stacked_activations>},
          {"loss-mismatch", at_the_output<loss_mismatch>},
          {"custom-loss", at_the_output<custom_loss>},
          {"logits-as-probabilities", at_the_output<logits_as_probabilities>},
          {"probabilities-as-logits", at_the_output<probabilities_as_logits>},
          {"output-range", at_the_output<output_range>},
          {"output-activation", at_the_output<output_activation>},
          {"output-dropout", at_the_output<output_dropout>},
          {"output-normalization", at_the_output<output_normalization>},
          {"metric-mismatch", metric_mismatch},
          {"shape-mismatch", shape_mismatch}};
}

}  // namespace tapdbg
