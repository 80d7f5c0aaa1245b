#include "tapdbg/doctor/survey.h"

#include <algorithm>
#include <set>

namespace tapdbg {
namespace {

std::set<float> different_values(std::span<const float> values) {
  std::set<float> different;
  for (const float value : values)
    if (std::isfinite(value)) different.insert(value);
  return different;
}

// Whole numbers may be counts or prices. They are classes if there are few enough and the model treats them so.
bool look_like_ids(const std::set<float>& different, int64_t rows, const Outline& outline) {
  const auto count = std::ssize(different);
  if (!std::ranges::all_of(different, [](float value) { return value == std::floor(value); })) return false;
  const int64_t units = outline.output_layer() ? outline.output_layer()->units : 0;
  const std::string activation = outline.output_layer() ? outline.last_activation()->activation : "";
  const bool few = count <= 20 && count * 2 <= rows;
  const bool consecutive = *different.rbegin() - *different.begin() < static_cast<float>(count);
  if (outline.labels != Loss::Labels::values) return few || (consecutive && count * 5 <= rows) || count <= units;
  if (count == 2) return rows > 2;
  return few && consecutive && (activation == "softmax" || activation == "sigmoid" || units >= count);
}

// Whether the model may give a prediction for each time step or pixel.
bool has_positions(const Outline& outline) {
  return std::ranges::any_of(outline.layers, [](const LayerOutline& layer) {
    return layer.type == "embedding" || (layer.has_kernel && layer.type != "dense");
  });
}

Goal goal_of(const SampleTable& y, const Outline& outline, const RunSpec& spec, const Data& data) {
  const std::set<float> different = different_values(y.values);
  if (different.empty()) return Goal::unknown;
  if (outline.scripted && outline.labels == Loss::Labels::ids) return Goal::classes;
  if (const Field* target = data.field(outline.y_true); target != nullptr && !target->class_names.empty())
    return Goal::classes;
  const bool binary = std::ranges::all_of(different, [](float value) { return value == 0 || value == 1; });
  if (y.columns() > 1 && rows_sum_to_one(y) && (binary || outline.labels == Loss::Labels::one_hot))
    return Goal::classes;
  if (outline.loss.empty() && spec.data->labels.of(outline.target.key) == LabelForm::ids) return Goal::classes;
  if (y.columns() > 1 && binary &&
      (outline.labels != Loss::Labels::ids || (outline.output_layer() && !has_positions(outline))))
    return Goal::flags;
  if ((y.columns() == 1 || outline.labels == Loss::Labels::ids) &&
      look_like_ids(different, std::ssize(y.values), outline))
    return Goal::classes;
  return outline.loss == "cosine_similarity" || !outline.predicts_amounts ? Goal::unknown : Goal::amounts;
}

// In `data.preprocess`.
bool assigns_target(const RunSpec& spec, const Outline& outline) {
  return std::ranges::count(spec.preprocess, outline.y_true, &Expression::assigned) > 0;
}

// Labels stay as they are stored, unless preprocessing expects them in the form that the loss takes.
LabelForm surveyed_form(const RunSpec& spec, const Outline& outline) {
  const LabelForm implied = outline.labels == Loss::Labels::ids       ? LabelForm::ids
                            : outline.labels == Loss::Labels::one_hot ? LabelForm::one_hot
                                                                      : LabelForm::values;
  const LabelForm form = spec.data->labels.of(outline.target.key).value_or(implied);
  return form == LabelForm::one_hot && !assigns_target(spec, outline) ? LabelForm::ids : form;
}

SplitSurvey survey_split(Trainer& trainer, Dataset& rows, const Outline& outline) {
  std::vector<SampleTable> tables = SampleReader(trainer, rows, {outline.x, outline.y_true}).read();
  SplitSurvey split{.x = std::move(tables[0]), .y = std::move(tables[1])};
  split.features = split.x.column_spreads();
  split.inputs = spread_of_values(split.x.values);
  split.targets = spread_of_values(split.y.values);
  return split;
}

// Padding has no class.
void count_classes(SplitSurvey& split, bool one_hot, std::optional<double> ignored) {
  const size_t width = one_hot && !split.y.shape.empty() ? split.y.shape.back() : 1;
  for (size_t first = 0; first < split.y.values.size(); first += width) {
    const std::span<const float> scores = std::span(split.y.values).subspan(first, width);
    const auto largest = std::ranges::max_element(scores);
    const float label = one_hot ? static_cast<float>(largest - scores.begin()) : *largest;
    split.labels.push_back((one_hot ? *largest == 0 : label == ignored) ? NAN : label);
  }
  const auto count = std::ranges::count_if(split.labels, [](float label) { return std::isfinite(label); });
  for (const float label : split.labels)
    if (std::isfinite(label)) split.shares[label] += 1 / static_cast<double>(count);
}

}  // namespace

bool rows_sum_to_one(const SampleTable& table) {
  const size_t width = table.shape.empty() ? 1 : table.shape.back();
  const bool may_be_padded = table.shape.size() > 1;
  if (may_be_padded && width == 1) return false;
  for (size_t first = 0; first < table.values.size(); first += width) {
    double sum = 0;
    for (const float value : std::span(table.values).subspan(first, width)) sum += value;
    if (std::abs(sum - 1) > 0.02 && !(may_be_padded && sum == 0)) return false;
  }
  return true;
}

DataSurvey::DataSurvey(const RunSpec& spec, std::span<const Outline> all, const Outline& outline, const Data& data,
                       const EngineOptions& options, std::optional<Goal> known_goal)
    : rows(data.train().size()), feature_names(data.field(outline.x)->column_names) {
  RunSpec bare = spec;
  bare.callbacks = {};
  if (!outline.scripted) {  // A script's targets are made in its step.
    for (const Outline& each : all) bare.data->labels.each[each.target.key] = surveyed_form(spec, each);
    bare.step = {};
    bare.weights.clear();
  }
  Trainer trainer(bare, options, &data);
  if (const Field* target = data.field(outline.y_true)) {
    target_names = target->column_names;
    has_class_names = !target->class_names.empty();
  }
  if (!feature_names.empty()) {
    bare.preprocess.clear();
    bare.data->normalize = {};
    Trainer unprepared(std::move(bare), options, &data);
    stored = survey_split(unprepared, unprepared.data()->train(), outline);
  }
  train = survey_split(trainer, trainer.data()->train(), outline);
  if (trainer.data()->validation() != nullptr)
    validation = survey_split(trainer, *trainer.data()->validation(), outline);

  goal = known_goal ? *known_goal : goal_of(train.y, outline, spec, data);
  if (goal != Goal::classes) return;
  one_hot = train.y.columns() > 1 && rows_sum_to_one(train.y);
  count_classes(train, one_hot, outline.ignored_class);
  std::set<float> seen = different_values(train.labels);
  if (validation) {
    count_classes(*validation, one_hot, outline.ignored_class);
    seen.merge(different_values(validation->labels));
  }
  // A sample can miss a rare class.
  if (const Field* target = data.field(outline.y_true); target != nullptr && !one_hot && !assigns_target(spec, outline))
    seen.insert({target->range.min, target->range.max});
  classes.assign(seen.begin(), seen.end());
}

}  // namespace tapdbg
