// What is wrong with the data, or with how it is prepared and split.
#include <algorithm>

#include "tapdbg/base/text.h"
#include "tapdbg/doctor/columns.h"
#include "tapdbg/doctor/remedies.h"

namespace tapdbg {
namespace {

std::string feature_name(const DataSurvey& survey, size_t i) {
  const std::vector<std::string>& names = survey.feature_names;
  const bool named =
      !names.empty() && std::ssize(names) == (survey.train.x.shape.empty() ? 1 : survey.train.x.shape.back());
  return named ? fmt::format("'{}'", names[i % names.size()]) : fmt::format("feature {}", i);
}

Hypotheses missing_values(const Trial& trial) {
  const std::optional<NonFinite>& blamed = trial.vitals.nonfinite;
  if (!trial.refused_for_missing_values && !(blamed && blamed->pass == Pass::data)) return {};
  const std::string name = blamed ? blamed->name : trial.outline.x;
  std::vector<Remedy> remedies{{"data.missing=mean"}, {"data.missing=drop"}};
  if (blamed && name == trial.outline.x)
    remedies.push_back({preprocess_with(trial, fmt::format("{0} = where(isfinite({0}), {0}, 0)", name))});
  return {{.weight = kDefiniteFault,
           .where = name,
           .evidence = blamed ? describe_nonfinite(*blamed) : refusal_of(trial),
           .watch = fmt::format("all(isfinite({}))", name),
           .remedies = remedies,
           .step = blamed ? std::optional(blamed->moment.step) : std::nullopt,
           .conclusive = true}};
}

Remedy random_split(const Trial& trial) {
  const std::optional<HoldOut>& held = trial.spec.data->hold_out;
  if (held && !held->last) return {};
  return {fmt::format("data.validation={}", held ? held->fraction : 0.2)};
}

// What is wrong with the classes of the validation rows for certain, if anything is.
std::string flaw_of_validation(const DataSurvey& survey) {
  constexpr double kExpectedRows = 7;  // So many are absent by chance once in a thousand times.
  const std::map<float, double>& held = survey.validation->shares;
  const auto rows = static_cast<double>(survey.validation->labels.size());
  double unseen = 0;
  double absent = 0;
  for (const auto& [label, share] : held) unseen += survey.train.shares.contains(label) ? 0 : share;
  for (const auto& [label, share] : survey.train.shares)
    absent += !held.contains(label) && share * rows >= kExpectedRows ? share : 0;
  if (held.size() == 1 && survey.train.shares.size() > 1 && (rows >= 10 || absent > 0))
    return fmt::format("all {} validation rows have one class, of the {} in training", rows,
                       survey.train.shares.size());
  if (unseen >= 0.1 && unseen * rows > 1.5)
    return fmt::format("{} of the validation rows have a class that training never sees", percent(unseen));
  if (absent >= 0.1) return fmt::format("{} of the training rows have a class that validation lacks", percent(absent));
  return "";
}

Hypotheses validation_classes(const Trial& trial) {
  const DataSurvey& survey = *trial.survey;
  if (!survey.validation || survey.goal != Goal::classes) return {};
  Hypothesis found{.weight = kDefiniteFault,
                   .where = trial.outline.y_true,
                   .evidence = flaw_of_validation(survey),
                   .watch = trial.outline.y_true,
                   .remedies = {random_split(trial)},
                   .key = "data.validation"};
  const std::optional<HoldOut>& held = trial.spec.data->hold_out;
  for (const double fraction : {0.3, 0.5})
    if (survey.validation->shares.size() == 1 && held && held->fraction < fraction && !held->last)
      found.remedies.push_back({fmt::format("data.validation={}", fraction)});
  if (random_split(trial).empty() && survey.validation->shares.size() > 1) return {};
  if (!found.evidence.empty()) return {found};
  double surplus = 0;
  for (const auto& [label, share] : survey.validation->shares)
    surplus += std::max(0.0, share - (survey.train.shares.contains(label) ? survey.train.shares.at(label) : 0));
  if (surplus < 0.4 || survey.validation->y.rows < 20) return {};
  found.weight = kCause;
  found.evidence =
      fmt::format("the classes' shares in validation differ from those in training by {}", percent(surplus));
  return {found};
}

Hypotheses validation_scale(const Trial& trial) {
  const DataSurvey& survey = *trial.survey;
  if (!survey.validation || survey.validation->x.rows < 10) return {};
  const auto compare = [&](const std::string& name, const Spread& train, const Spread& held) -> Hypotheses {
    const double ratio = deviation(held) / deviation(train);
    if (train.variance == 0 || (std::abs(held.mean - train.mean) < 2 * deviation(train) && ratio < 5 && ratio > 0.1))
      return {};
    return {{kStrongCause,
             name,
             fmt::format("{} has mean {:.3g} and deviation {:.3g} in validation, but {:.3g} and {:.3g} in training",
                         name, held.mean, deviation(held), train.mean, deviation(train)),
             name,
             {random_split(trial)}}};
  };
  Hypotheses found = compare(trial.outline.x, survey.train.inputs, survey.validation->inputs);
  for (size_t i = 0; found.empty() && survey.train.x.shape.size() == 1 && i < survey.train.features.size(); ++i)
    if (survey.train.features.size() <= 32)  // Among many, some differ by chance.
      found = compare(fmt::format("{}[:, {}]", trial.outline.x, i), survey.train.features[i],
                      survey.validation->features[i]);
  if (found.empty() && survey.goal == Goal::amounts)
    found = compare(trial.outline.y_true, survey.train.targets, survey.validation->targets);
  return found;
}

bool has_unscaled_targets(const DataSurvey& survey) {
  const Spread& targets = survey.train.targets;
  return survey.goal == Goal::amounts && (root_mean_square(targets) >= 10 || deviation(targets) <= 0.03);
}

Hypotheses unscaled_inputs(const Trial& trial) {
  const std::vector<Spread>& features = trial.survey->train.features;
  if (!can_standardize_inputs(trial)) return {};
  const auto largest = std::ranges::max_element(features, {}, root_mean_square);
  const auto widest = std::ranges::max_element(features, {}, &Spread::variance);
  const double size = root_mean_square(*largest);
  const double width = deviation(*widest);
  if (size < 3 && width > 0.1) return {};
  const auto worst = size < 3 ? widest : largest;
  const bool rescaled = trial.outline.input_layer_type() == "batch_normalization";
  const double weight = rescaled                    ? kWorkaround
                        : size > 30 || width < 0.01 ? kStrongCause
                        : size > 8                  ? kCause
                                                    : kSymptom;
  std::vector<Remedy> remedies{{standardized_input(trial)}, {normalized_input(trial, "minmax")}};
  // A pixel that is nearly always dark must not be blown up, and a time step must keep the scale of the others.
  const SplitSurvey& train = trial.survey->train;
  const bool has_positions = train.x.shape.size() > 1 && !trial.spec.data->window;
  if (has_positions) remedies[1] = standardized(trial, trial.outline.x, train.x);
  const Spread& shown = has_positions ? train.inputs : *worst;
  // Large targets make a run diverge even on scaled inputs.
  const bool diverged = trial.broken() || (trial.vitals.train && trial.vitals.train->agreement < 0.15);
  if (diverged && has_unscaled_targets(*trial.survey))
    remedies.push_back(joined(remedies[0], standardized_targets(trial)));
  return {{weight, trial.outline.x,
           fmt::format("{} runs from {:.4g} to {:.4g}, and layers start out suited to values around 1",
                       has_positions ? trial.outline.x : feature_name(*trial.survey, worst - features.begin()),
                       shown.min, shown.max),
           trial.outline.x, remedies}};
}

Hypotheses unscaled_targets(const Trial& trial) {
  const Spread& targets = trial.survey->train.targets;
  const double size = root_mean_square(targets);
  if (!has_unscaled_targets(*trial.survey)) return {};
  return {{size > 300 || size < 0.003 ? kCause : kSymptom,
           trial.outline.y_true,
           fmt::format("the targets run from {:.4g} to {:.4g}, and the outputs start out around 1", targets.min,
                       targets.max),
           trial.outline.y_true,
           {standardized_targets(trial)}}};
}

Hypotheses class_imbalance(const Trial& trial) {
  const double majority = majority_share(trial.survey->train);
  const std::optional<Grade>& grade = trial.vitals.train;
  if (majority <= kImbalancedShare || !grade || 1 - grade->commonest >= 0.25 * (1 - majority)) return {};
  const std::map<float, double>& shares = trial.survey->train.shares;
  std::vector<std::string> weights;
  weights.reserve(shares.size());
  for (const auto& [label, share] : shares)
    weights.push_back(fmt::format(R"("{}":{:.3g})", label, 1 / (share * static_cast<double>(shares.size()))));
  return {{kLikely,
           trial.outline.y_pred,
           fmt::format("one class has {} of the rows, and the model picks one class for {}", percent(majority),
                       percent(grade->commonest)),
           trial.outline.y_pred,
           {{fmt::format("{}={{{}}}", trial.outline.key_for_output("class_weight"), join(weights, ","))}}}};
}

Hypotheses sorted_rows(const Trial& trial) {
  const SplitSurvey& train = trial.survey->train;
  const std::span<const float> target = trial.survey->goal == Goal::classes ? train.labels : train.y.values;
  if (trial.spec.data->shuffle || trial.survey->rows <= trial.spec.batch_size || std::ssize(target) != train.y.rows ||
      target.empty())
    return {};
  const double likeness = correlation(target.first(target.size() - 1), target.subspan(1));
  if (likeness < 0.5) return {};
  return {
      {kCause,
       trial.outline.y_true,
       fmt::format("the rows are not shuffled, and each target has a correlation of {:.2f} with the next", likeness),
       trial.outline.y_true,
       {{"data.shuffle=true"}}}};
}

}  // namespace

std::vector<DoctorRule> data_rules() {
  return {{"missing-values", missing_values},     {"missing-codes", missing_codes},
          {"target-leak", target_leak},           {"validation-classes", validation_classes},
          {"validation-scale", validation_scale}, {"unscaled-inputs", unscaled_inputs},
          {"inflated-flags", inflated_flags},     {"unscaled-targets", unscaled_targets},
          {"class-imbalance", class_imbalance},   {"sorted-rows", sorted_rows}};
}

}  // namespace tapdbg
