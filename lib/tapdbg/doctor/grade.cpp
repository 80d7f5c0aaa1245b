#include "tapdbg/doctor/grade.h"

#include <algorithm>
#include <iterator>

namespace tapdbg {
namespace {

float largest_at(std::span<const float> row) { return static_cast<float>(std::ranges::max_element(row) - row.begin()); }

// Less each column's mean, so that a constant prediction agrees with nothing.
std::vector<float> centred(const SampleTable& table) {
  const std::vector<Spread> spreads = table.column_spreads();
  std::vector<float> values = table.values;
  for (size_t i = 0; i < values.size(); ++i) values[i] -= static_cast<float>(spreads[i % spreads.size()].mean);
  return values;
}

Grade grade_labels(std::span<const float> truth, std::span<const float> chosen, bool balanced) {
  std::map<float, std::pair<double, double>> hits_and_counts;
  std::map<float, double> times_chosen;
  for (size_t i = 0; i < truth.size(); ++i) {
    if (std::isnan(truth[i]) || std::isnan(chosen[i])) continue;
    hits_and_counts[truth[i]].first += truth[i] == chosen[i] ? 1 : 0;
    ++hits_and_counts[truth[i]].second;
    ++times_chosen[chosen[i]];
  }
  Grade grade{balanced ? "balanced_accuracy" : "accuracy"};
  const auto total = static_cast<double>(truth.size());
  for (const auto& [label, tally] : hits_and_counts) {
    const double share = balanced ? 1 / static_cast<double>(hits_and_counts.size()) : tally.second / total;
    grade.value += share * tally.first / tally.second;
    grade.constant = std::max(grade.constant, share);
    const double recall = (tally.first + 0.5) / (tally.second + 1);  // A few rows, all hits, do not make it certain.
    grade.error = std::hypot(grade.error, share * std::sqrt(recall * (1 - recall) / tally.second));
  }
  for (const auto& [label, times] : times_chosen) grade.commonest = std::max(grade.commonest, times / total);
  return grade;
}

// One output for each label: a probability, a logit, or the label itself.
Grade grade_single_outputs(const SampleTable& y_true, const SampleTable& y_pred, const DataSurvey& survey,
                           const Outline& outline, bool balanced) {
  std::vector<float> chosen(y_pred.values.size());
  if (survey.classes.size() > 2) {
    std::ranges::transform(y_pred.values, chosen.begin(), [](float value) { return std::round(value); });
    return grade_labels(y_true.values, chosen, balanced);
  }
  const float low = survey.classes.size() == 2 ? survey.classes[0] : 0;
  const float high = survey.classes.size() == 2 ? survey.classes[1] : 1;
  const auto cut_at = [&](float cut) {
    std::ranges::transform(y_pred.values, chosen.begin(), [=](float value) { return value > cut ? high : low; });
    return grade_labels(y_true.values, chosen, balanced);
  };
  const bool may_be_logits = outline.from_logits || outline.loss == "hinge" || outline.loss.empty();
  const Grade halfway = cut_at((low + high) / 2);
  return may_be_logits ? std::ranges::max(halfway, cut_at(0), {}, &Grade::value) : halfway;
}

// One output for each class.
std::optional<Grade> grade_class_scores(const SampleTable& y_true, const SampleTable& y_pred, bool balanced) {
  const size_t width = y_pred.shape.back();
  const size_t count = y_pred.values.size() / width;
  const bool one_hot = y_true.values.size() == y_pred.values.size();
  if (!one_hot && y_true.values.size() != count) return std::nullopt;
  std::vector<float> truth(count);
  std::vector<float> chosen(count);
  SampleTable ideal{y_pred.rows, y_pred.shape, std::vector<float>(y_pred.values.size())};
  for (size_t i = 0; i < count; ++i) {
    truth[i] = one_hot ? largest_at(std::span(y_true.values).subspan(i * width, width)) : y_true.values[i];
    chosen[i] = largest_at(std::span(y_pred.values).subspan(i * width, width));
    if (truth[i] >= 0 && truth[i] < static_cast<float>(width))
      ideal.values[i * width + static_cast<size_t>(truth[i])] = 1;
  }
  Grade grade = grade_labels(truth, chosen, balanced);
  grade.agreement = correlation(centred(ideal), centred(y_pred));
  return grade;
}

// A single target column is compared with every output, as the loss does by broadcasting.
Grade grade_amounts(const SampleTable& y_true, const SampleTable& y_pred) {
  const std::vector<float> deviations = centred(y_true);
  const size_t repeats = y_pred.values.size() / y_true.values.size();
  double error = 0;
  double variation = 0;
  for (size_t i = 0; i < y_pred.values.size(); ++i) {
    const double miss = static_cast<double>(y_pred.values[i]) - y_true.values[i / repeats];
    error += miss * miss;
    variation += static_cast<double>(deviations[i / repeats]) * deviations[i / repeats];
  }
  // Targets that never vary are met or missed in proportion to their size.
  if (variation == 0)
    variation = static_cast<double>(y_pred.values.size()) * std::max(1.0, std::pow(y_true.values[0], 2.0));
  const double unexplained = std::isfinite(error) ? error / variation : HUGE_VAL;
  return {.metric = "r_squared",
          .value = 1 - unexplained,
          .error = std::min(unexplained, 1.0) / std::sqrt(static_cast<double>(y_true.rows))};
}

double best_constant_flags(const SampleTable& y_true) {
  double sum = 0;
  for (const Spread& column : y_true.column_spreads()) sum += std::max(column.mean, 1 - column.mean);
  return sum / static_cast<double>(y_true.columns());
}

std::optional<Grade> grade_all(const SampleTable& y_true, const SampleTable& y_pred, const DataSurvey& survey,
                               const Outline& outline) {
  const bool alike = y_true.columns() == y_pred.columns();
  const bool balanced = majority_share(survey.train) > kImbalancedShare;
  std::optional<Grade> grade;
  if (survey.goal == Goal::amounts) {
    if (alike || (y_true.columns() == 1 && !outline.loss.empty())) grade = grade_amounts(y_true, y_pred);
  } else if (survey.goal == Goal::classes && !y_pred.shape.empty() && y_pred.shape.back() > 1) {
    grade = grade_class_scores(y_true, y_pred, balanced);
  } else if (alike) {
    grade = grade_single_outputs(y_true, y_pred, survey, outline, balanced);
    if (survey.goal == Goal::flags) grade->constant = best_constant_flags(y_true);
  }
  if (!grade) return std::nullopt;
  grade->elementwise = alike;
  if (alike) grade->agreement = correlation(centred(y_true), centred(y_pred));
  return grade;
}

// For each position, whether it counts. A position is a label, or else as small a part of a sample as a mask tells
// apart. Empty if the predictions cannot be cut up so.
std::vector<bool> counted_positions(const SampleTable& y_true, const SampleTable& y_pred,
                                    std::span<const SampleTable> masks, const DataSurvey& survey,
                                    const Outline& outline) {
  const bool has_labels = survey.goal == Goal::classes;
  const size_t width = survey.one_hot && !y_true.shape.empty() ? y_true.shape.back() : 1;
  size_t count = has_labels ? y_true.values.size() / width : y_true.rows;
  for (const SampleTable& mask : masks)
    if (!has_labels && mask.values.size() > count && y_true.values.size() % mask.values.size() == 0)
      count = mask.values.size();
  if (y_pred.values.size() % count != 0) return {};
  std::vector<bool> counts(count, true);
  for (const SampleTable& mask : masks)
    for (size_t i = 0; i < count && !mask.values.empty() && count % mask.values.size() == 0; ++i)
      if (mask.values[i / (count / mask.values.size())] == 0) counts[i] = false;
  for (size_t i = 0; i < count && has_labels; ++i) {
    const float label = std::ranges::max(std::span(y_true.values).subspan(i * width, width));
    if (std::isnan(label) || (width > 1 ? label == 0 : label == outline.ignored_class)) counts[i] = false;
  }
  return counts;
}

// With a row for each position that counts.
SampleTable positions_of(const SampleTable& table, const std::vector<bool>& counts) {
  const size_t width = table.values.size() / counts.size();
  SampleTable kept{.shape = {static_cast<int64_t>(width)}};
  for (size_t i = 0; i < counts.size(); ++i) {
    if (!counts[i]) continue;
    std::ranges::copy(std::span(table.values).subspan(i * width, width), std::back_inserter(kept.values));
    ++kept.rows;
  }
  return kept;
}

}  // namespace

double majority_share(const SplitSurvey& split) {
  double most = 0;
  for (const auto& [label, share] : split.shares) most = std::max(most, share);
  return most;
}

std::optional<Grade> grade_predictions(const SampleTable& y_true, const SampleTable& y_pred,
                                       std::span<const SampleTable> masks, const DataSurvey& survey,
                                       const Outline& outline) {
  if (survey.goal == Goal::unknown || y_true.rows == 0 || y_true.rows != y_pred.rows) return std::nullopt;
  const std::vector<bool> counts = counted_positions(y_true, y_pred, masks, survey, outline);
  if (std::ranges::count(counts, false) == 0) return grade_all(y_true, y_pred, survey, outline);
  if (std::ranges::count(counts, true) == 0) return std::nullopt;
  return grade_all(positions_of(y_true, counts), positions_of(y_pred, counts), survey, outline);
}

}  // namespace tapdbg
