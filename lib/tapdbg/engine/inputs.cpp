#include "tapdbg/engine/inputs.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "tapdbg/base/text.h"
#include "tapdbg/graph/alias.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/compile.h"

namespace tapdbg {
namespace {

Name field_name(const std::string& text, Name::Labels columns = nullptr, Name::Labels classes = nullptr) {
  return {.text = text,
          .role = Name::Role::input,
          .place = "data",
          .columns = std::move(columns),
          .classes = std::move(classes)};
}

Name::Labels labels_of(const std::vector<std::string>& texts) {
  return texts.empty() ? nullptr : std::make_shared<const std::vector<std::string>>(texts);
}

Name::Labels columns_of(const StepGraph& step, const std::string& name) {
  return step.names.knows(name) ? step.names.facts(name)->columns : nullptr;
}

Name::Labels classes_of(const StepGraph& step, const std::string& name) {
  return step.names.knows(name) ? step.names.facts(name)->classes : nullptr;
}

// Whether each element of `value` is made of the same element of `original`, so that the columns keep their names.
bool keeps_columns(Expr value, Expr original) {
  std::vector<bool> keeps(value->id + 1);
  for (size_t id = original->id; id <= value->id; ++id) {
    const Expr node = value.graph()[id];
    const auto is_kept = [&](Expr operand) { return keeps[operand->id]; };
    keeps[id] = node == original || (node.shape() == original.shape() && (node->op->map() || node->op->is_view()) &&
                                     std::ranges::any_of(node->inputs, is_kept));
  }
  return keeps.back();
}

Expr batch_input(StepGraph& step, const std::string& name, Shape sample, DType dtype = DType::float32) {
  const OriginScope origin(step.graph, Pass::data, name, "read");
  sample.insert(sample.begin(), step.variant.batch_size);
  return input(step.graph, std::make_shared<Tensor>(std::move(sample), dtype));
}

LabelForm label_form(const RunSpec& spec, const Field& target) {
  if (const std::optional<LabelForm> given = spec.data->labels.of(target.id.key)) return *given;
  const Loss* loss = spec.step.builtin_loss(target.id.key);
  if (loss && loss->labels == Loss::Labels::ids) return LabelForm::ids;
  if (loss && loss->labels == Loss::Labels::one_hot) return LabelForm::one_hot;
  if (!target.class_names.empty() && !loss && spec.step.trains())
    throw InputError(
        R"(data.labels: the labels are text and the loss is an expression, so say what {} is: "ids", "one_hot" or "values")",
        target.id.name());
  return LabelForm::values;
}

// The width of one-hot labels is the output layer's, if that is known by the time they are first used.
Expr encode_one_hot(StepGraph& step, const Field& target, Expr ids) {
  const OriginScope origin(step.graph, Pass::forward, target.id.name(), "one_hot");
  const Expr own = step.names.find("y_pred." + target.id.key);
  const Expr y_pred = own ? own : step.names.find("y_pred");
  const auto in_data = static_cast<int64_t>(std::clamp(target.range.max + 1.0, 1.0, 0x1p24));
  const int64_t classes = y_pred && y_pred.rank() == 2 ? y_pred.shape()[1] : in_data;
  step.label_rules.push_back({ids, classes});
  const Expr missing = expand_dims(ids * 0, 1);  // A missing label stays NaN.
  return one_hot(ids, classes) + missing;
}

void add_field(const RunSpec& spec, const Field& field, StepGraph& step) {
  const std::string name = field.id.name();
  const LabelForm form = field.id.kind == FieldKind::target ? label_form(spec, field) : LabelForm::values;
  const bool are_ids = form != LabelForm::values && field.shape.size() <= 1 && element_count(field.shape) == 1;
  const Expr stored = batch_input(step, name, are_ids ? Shape() : field.shape);
  step.fields.push_back({name, stored});
  const Name::Labels classes = labels_of(field.class_names);
  if (are_ids && form == LabelForm::one_hot && !step.overrides.contains(name)) {
    step.names.define_lazily(field_name(name, classes, classes),
                             [&step, &field, stored] { return encode_one_hot(step, field, stored); });
  } else {
    step.define(field_name(name, are_ids ? nullptr : labels_of(field.column_names), classes), stored);
  }
}

// A column's centre and width. A constant column is divided by 1.
std::pair<double, double> by_deviation(const Spread& s) { return {s.mean, s.max > s.min ? std::sqrt(s.variance) : 1}; }
std::pair<double, double> by_range(const Spread& s) { return {s.min, s.max > s.min ? s.max - s.min : 1}; }
// A rare flag has a tiny deviation, and so would become by far the largest input.
std::pair<double, double> by_deviation_but_flags(const Spread& s) {
  return s.min == 0 && s.max == 1 ? by_range(s) : by_deviation(s);
}

void normalize(const DataSpec& spec, const FieldId& field, StepGraph& step) {
  const Normalization kind = spec.normalize.of(field.key).value_or(Normalization::none);
  const std::string name = field.name();
  if (kind == Normalization::none || step.overrides.contains(name)) return;
  const OriginScope origin(step.graph, Pass::forward, name, "normalize");
  const Expr x = step.names.find(name);
  Shape features = x.shape();
  features[0] = 1;
  // The rows of a window are of one kind, so a column has one centre for all of them.
  if (spec.window && x.rank() > 1 && features[1] == spec.window->length) features[1] = 1;
  const Expr centre = step.variable({.name = normalization_variable(field, "centre"), .shape = features});
  const Expr width = step.variable({.name = normalization_variable(field, "width"), .shape = features});
  const auto summarize = kind == Normalization::standard ? by_deviation
                         : kind == Normalization::minmax ? by_range
                                                         : by_deviation_but_flags;
  step.adaptations.push_back({x, features, centre, width, summarize});
  step.define(field_name(name, columns_of(step, name)), (x - centre) / width);
}

void preprocess(const Expression& assignment, StepGraph& step) {
  const std::string& name = assignment.assigned;
  const OriginScope origin(step.graph, Pass::forward, name.empty() ? "print" : name);
  const size_t first_new = step.graph.size();
  const Expr value = compile(assignment, step.names, step.graph);
  if (name.empty()) return;
  const std::string stem = name.substr(0, name.find('.'));
  if (stem != "x" && stem != "y_true" && std::ranges::count(step.fields, name, &NamedExpr::name) == 0) {
    if (stem != name)
      throw InputError("{}: found the name '{}'; only inputs and targets have a dot in theirs", assignment.where, name);
    step.assign(name, alias_if_older(value, first_new), assignment.where);
  } else if (value.rank() == 0 || value.shape()[0] != step.variant.batch_size) {
    throw InputError("{}: gives {} the shape {}, but its first axis must stay the batch", assignment.where, name,
                     to_string(value.shape()));
  } else if (const Name::Labels classes = classes_of(step, name);
             classes && value.rank() == 2 && value.shape()[1] == std::ssize(*classes)) {
    // One-hot labels, perhaps smoothed. Any other change may give the ids another meaning.
    step.define(field_name(name, classes, classes), to_float(value));
  } else {
    const Name::Labels columns = columns_of(step, name);
    const bool keeps = columns && keeps_columns(value, step.names.find(name));
    step.define(field_name(name, keeps ? columns : nullptr), to_float(value));
  }
}

// The names that are `stem`, or start with it and a dot.
std::vector<std::string> names_under(const StepGraph& step, const std::string& stem) {
  std::vector<std::string> found;
  for (const Name& name : step.names.names())
    if (name.alias_of.empty() && (name.text == stem || name.text.starts_with(stem + "."))) found.push_back(name.text);
  return found;
}

void add_alias(StepGraph& step, const std::string& name, const std::string& original) {
  if (step.names.knows(name) || !step.names.knows(original)) return;
  Name alias = field_name(name, columns_of(step, original), classes_of(step, original));
  alias.alias_of = original;
  if (step.overrides.contains(name)) {
    step.define(alias, {});
  } else {
    step.names.define_lazily(alias, [&step, original] { return step.names.find(original); });
  }
}

// Where only one field could be meant, the data and the model need not use the same key for it.
void match_lone_fields(const StepSpec& spec, StepGraph& step) {
  for (const char* stem : {"x", "y_true"})
    if (const std::vector<std::string> names = names_under(step, stem); names.size() == 1)
      add_alias(step, stem, names[0]);
  if (spec.inputs.size() == 1) add_alias(step, spec.inputs[0].name, "x");
  if (spec.output_names.size() == 1) {
    for (const std::string stem : {"y_true", "sample_weight"})
      add_alias(step, stem, fmt::format("{}.{}", stem, spec.output_names[0]));
  } else if (const std::vector<const TotalLoss*> total_losses = spec.all<TotalLoss>();
             !total_losses.empty() && total_losses[0]->losses.size() == 1 &&
             !total_losses[0]->losses[0].output.empty() &&
             std::ranges::count(step.fields, "y_true", &NamedExpr::name) > 0) {
    add_alias(step, "y_true." + total_losses[0]->losses[0].output, "y_true");
  }
}

// A target with the key of a layer was meant for that layer, which learns nothing from it unless it is an output.
void warn_of_unlisted_outputs(const StepSpec& spec, StepGraph& step) {
  if (spec.output_names.size() != 1 || spec.builtin_loss() == nullptr || names_under(step, "y_true").size() < 2) return;
  for (const Layer& layer : spec.models[0].layers) {
    if (layer.name != spec.output_names[0] && step.names.knows("y_true." + layer.name))
      step.warnings.push_back(
          fmt::format("outputs: no loss reads y_true.{0}, since the layer {0} is not listed here", layer.name));
  }
}

void fit_declared_input(const NamedShape& declared, StepGraph& step) {
  const Expr value = step.names.find(declared.name);
  if (!value)
    throw InputError("{}: the data has no input {}; it has {}", declared.key, declared.name,
                     join(names_under(step, "x")));
  const OriginScope origin(step.graph, Pass::forward, declared.name, "reshape");
  const Expr fitted = with_sample_shape(value, declared.shape, declared.key);
  if (fitted != value) step.names.define(field_name(declared.name), fitted);
}

void add_placeholders(const StepSpec& spec, StepGraph& step) {
  for (const auto& [name, value] : step.overrides) {
    const std::string stem = name.substr(0, name.find('.'));
    if (stem == "x" || stem == "y_true") step.define(field_name(name), {});
  }
  match_lone_fields(spec, step);
  std::vector<NamedShape> wanted = spec.inputs;
  if (wanted.empty() && !spec.models.empty() && names_under(step, "x").empty()) {
    const Layer& first = spec.models[0].layers[0];
    if (!first.input_shape)
      throw InputError(R"(data: is missing; add it, as in "data": {{"train": "train.csv", "target": "label"}})");
    wanted.push_back({"x", first.key + ".input_shape", *first.input_shape});
  }
  for (const auto& [name, key, shape] : wanted) {
    if (step.names.knows(name)) continue;
    if (std::ranges::count(shape, -1) > 0)
      throw InputError("{}: leaves a size open, and there is no data to settle it; add `data`, or use --let {}=...",
                       key, name);
    step.define(field_name(name), batch_input(step, name, shape));
  }
}

void add_batch(const RunSpec& spec, const Data& data, StepGraph& step) {
  step.rows = batch_input(step, "rows", {}, DType::int64);
  step.define(field_name("rows"), step.rows);
  for (const Field& field : data.fields()) add_field(spec, field, step);
  for (const Field& field : data.per_step() != nullptr ? data.per_step()->fields() : std::span<const Field>()) {
    const OriginScope origin(step.graph, Pass::data, field.id.name(), "read");
    step.define({.text = field.id.name(), .place = "data.per_step"},
                step.per_step.emplace_back(input(step.graph, std::make_shared<Tensor>(field.shape))));
  }
  for (const Expression& assignment : spec.preprocess) preprocess(assignment, step);
  for (const Field& field : data.fields())
    if (field.id.kind == FieldKind::input) normalize(*spec.data, field.id, step);
}

}  // namespace

void add_inputs(const RunSpec& spec, const Data* data, StepGraph& step) {
  data != nullptr ? add_batch(spec, *data, step) : add_placeholders(spec.step, step);
  match_lone_fields(spec.step, step);
  warn_of_unlisted_outputs(spec.step, step);
  for (const NamedShape& declared : spec.step.inputs) fit_declared_input(declared, step);
}

std::string normalization_variable(const FieldId& field, const std::string& part) {
  return field.key.empty() ? "data." + part : "data." + field.key + "." + part;
}

int64_t batch_size_of(const std::map<std::string, Tensor>& overrides) {
  for (const std::string_view stem : {"x", "y_pred", "y_true"})
    for (const auto& [name, value] : overrides)
      if (name.substr(0, name.find('.')) == stem && !value.shape().empty())
        return std::max<int64_t>(1, value.shape()[0]);
  return 1;
}

void read_per_step(const StepGraph& step, Dataset& values, int64_t position) {
  std::array<float*, kMostFields> buffers;
  for (size_t i = 0; i < step.per_step.size(); ++i) buffers[i] = step.per_step[i]->op->storage()->floats().data();
  values.read({}, position, 1, {std::span(buffers).first(step.per_step.size())});
}

void read_batch(const StepGraph& step, Dataset& rows, Order order, int64_t first, ThreadPool* pool) {
  std::array<float*, kMostFields> buffers;
  const size_t held = std::min(rows.fields().size(), step.fields.size());
  for (size_t i = 0; i < step.fields.size(); ++i) {
    const std::span<float> values = step.fields[i].value->op->storage()->floats();
    buffers[i] = values.data();
    if (i >= held) std::ranges::fill(values, 1);
  }
  rows.read(order, first, step.variant.batch_size,
            {std::span(buffers).first(held), step.rows->op->storage()->integers().data(), pool});
}

}  // namespace tapdbg
