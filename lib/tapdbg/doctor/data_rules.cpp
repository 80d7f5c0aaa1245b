// What is wrong with the data, or with how it is prepared and split.
#include <algorithm>

#include "tapdbg/base/text.h"
#include "tapdbg/doctor/remedies.h"
#include "tapdbg/json/json_line.h"

namespace tapdbg {
namespace {

std::string feature_name(const DataSurvey& survey, size_t i) {
  const bool named = survey.feature_names.size() == survey.train.features.size();
  return named ? fmt::format("'{}'", survey.feature_names[i]) : fmt::format("feature {}", i);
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

// Whether each class has one value of the feature, which no other class has.
bool codes_the_class(std::span<const float> feature, std::span<const float> labels) {
  std::map<float, float> by_value;
  std::map<float, float> by_label;
  for (size_t i = 0; i < labels.size(); ++i) {
    if (std::isnan(feature[i]) || std::isnan(labels[i])) continue;
    if (by_value.try_emplace(feature[i], labels[i]).first->second != labels[i] ||
        by_label.try_emplace(labels[i], feature[i]).first->second != feature[i])
      return false;
  }
  return by_label.size() > 1;
}

// Where several features nearly are the target, as in a time series, that is the task and no accident.
Hypotheses target_leak(const Trial& trial) {
  const DataSurvey& survey = *trial.survey;
  const SampleTable& x = survey.train.x;
  const std::vector<float>& target = survey.goal == Goal::classes ? survey.train.labels : survey.train.y.values;
  if (x.rows < 30 || x.columns() < 3 || std::ssize(target) != x.rows || std::ssize(survey.feature_names) != x.columns())
    return {};
  std::vector<std::string> others;
  Hypotheses leaks;
  std::vector<float> feature(x.rows);
  for (int64_t column = 0; column < x.columns(); ++column) {
    for (int64_t row = 0; row < x.rows; ++row) feature[row] = x.row(row)[column];
    const double agreement = correlation(feature, target);
    const bool coded = survey.goal == Goal::classes && codes_the_class(feature, target);
    if (coded || std::abs(agreement) > 0.9999) {
      leaks.push_back(
          {kDefiniteFault, trial.outline.x,
           fmt::format("{} gives the target away: {} in {} rows", feature_name(survey, column),
                       coded ? "it has one value for each class" : "their correlation is over 0.9999", x.rows),
           fmt::format("{}[:, {}]", trial.outline.x, column)});
    } else if (std::abs(agreement) > 0.99) {
      return {};
    } else {
      // The columns that a categorical one is encoded as are named COLUMN=VALUE.
      const std::string& name = survey.feature_names[column];
      others.push_back(trial.spec.data->categorical.empty() ? name : name.substr(0, name.find('=')));
    }
  }
  if (leaks.size() != 1) return {};
  others.erase(std::unique(others.begin(), others.end()), others.end());
  // In a table without a header, the names are positions, which take no quotes.
  const std::string key = keyed("data.features", trial.outline.input.key);
  const Remedy by_position{fmt::format("{}=[{}]", key, join(others, ","))};
  std::ranges::transform(others, others.begin(), json_string);
  leaks[0].remedies = {{fmt::format("{}=[{}]", key, join(others, ","))}, by_position};
  return leaks;
}

Remedy random_split(const Trial& trial) {
  const std::optional<HoldOut>& held = trial.spec.data->hold_out;
  if (held && !held->last) return {};
  return {fmt::format("data.validation={}", held ? held->fraction : 0.2)};
}

Hypotheses validation_classes(const Trial& trial) {
  const DataSurvey& survey = *trial.survey;
  if (!survey.validation || survey.goal != Goal::classes || random_split(trial).empty()) return {};
  double unseen = 0;
  double surplus = 0;
  for (const auto& [label, share] : survey.validation->shares) {
    const auto trained = survey.train.shares.find(label);
    if (trained == survey.train.shares.end()) unseen += share;
    surplus += std::max(0.0, share - (trained == survey.train.shares.end() ? 0 : trained->second));
  }
  const bool foreign = unseen >= 0.1;
  if (!foreign && (surplus < 0.4 || survey.validation->y.rows < 20)) return {};
  return {{foreign ? kDefiniteFault : kCause,
           trial.outline.y_true,
           foreign
               ? fmt::format("{} of the validation rows have a class that training never sees", percent(unseen))
               : fmt::format("the classes' shares in validation differ from those in training by {}", percent(surplus)),
           trial.outline.y_true,
           {random_split(trial)}}};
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
  const bool rescaled = trial.outline.input_layer().type == "batch_normalization";
  const double weight = rescaled                    ? kWorkaround
                        : size > 30 || width < 0.01 ? kStrongCause
                        : size > 8                  ? kCause
                                                    : kSymptom;
  std::vector<Remedy> remedies{{normalized_input(trial, "standard")}, {normalized_input(trial, "minmax")}};
  // Large targets make a run diverge even on scaled inputs.
  const bool diverged = trial.broken() || (trial.vitals.train && trial.vitals.train->agreement < 0.15);
  if (diverged && has_unscaled_targets(*trial.survey))
    remedies.push_back(joined(remedies[0], standardized_targets(trial)));
  return {{weight, trial.outline.x,
           fmt::format("{} runs from {:.4g} to {:.4g}, and layers start out suited to values around 1",
                       feature_name(*trial.survey, worst - features.begin()), worst->min, worst->max),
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
  return {{"missing-values", missing_values},         {"target-leak", target_leak},
          {"validation-classes", validation_classes}, {"validation-scale", validation_scale},
          {"unscaled-inputs", unscaled_inputs},       {"unscaled-targets", unscaled_targets},
          {"class-imbalance", class_imbalance},       {"sorted-rows", sorted_rows}};
}

}  // namespace tapdbg
