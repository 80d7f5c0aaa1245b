#include "tapdbg/engine/inputs.h"

#include <algorithm>
#include <cmath>

#include "tapdbg/base/text.h"
#include "tapdbg/formats/csv_reader.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/compile.h"

namespace tapdbg {
namespace {

Expr batch_input(StepGraph& step, const std::string& name, Shape sample, DType dtype = DType::float32) {
  const OriginScope origin(step.graph, Pass::data, name, "read");
  sample.insert(sample.begin(), step.variant.batch_size);
  return input(step.graph, std::make_shared<Tensor>(std::move(sample), dtype));
}

LabelForm label_form(const RunSpec& spec, const Data& data) {
  if (spec.data->labels) return *spec.data->labels;
  const Loss* loss = spec.step.builtin_loss();
  if (loss && loss->labels == Loss::Labels::ids) return LabelForm::ids;
  if (loss && loss->labels == Loss::Labels::one_hot) return LabelForm::one_hot;
  if (!data.class_names().empty() && !loss && !spec.step.all<Minimize>().empty())
    throw InputError(
        R"(data.labels: the labels are text and the loss is an expression, so say what y_true is: "ids", "one_hot" or "values")");
  return LabelForm::values;
}

// The width of one-hot labels is the output layer's, if that is known by the time they are first used.
Expr encode_one_hot(StepGraph& step, const Data& data) {
  const OriginScope origin(step.graph, Pass::forward, "y_true", "one_hot");
  const Expr y_pred = step.names.find("y_pred");
  const auto in_data = static_cast<int64_t>(std::clamp(data.targets().max + 1.0, 1.0, 0x1p24));
  const int64_t classes = y_pred && y_pred.rank() == 2 ? y_pred.shape()[1] : in_data;
  step.label_rule = {step.stored_y, classes};
  const Expr missing = expand_dims(step.stored_y * 0, 1);  // A missing label stays NaN.
  return one_hot(step.stored_y, classes) + missing;
}

void add_labels(const RunSpec& spec, const Data& data, StepGraph& step) {
  const Shape& sample = *data.train().y_shape();
  const LabelForm form = label_form(spec, data);
  const bool one_column = sample.size() <= 1 && element_count(sample) == 1;
  step.stored_y = batch_input(step, "y_true", form != LabelForm::values && one_column ? Shape() : sample);
  if (form == LabelForm::one_hot && one_column && !step.overrides.contains("y_true")) {
    step.names.define_lazily({"y_true"}, [&step, &data] { return encode_one_hot(step, data); });
  } else {
    step.define({"y_true"}, step.stored_y);
  }
}

void normalize(Normalization kind, StepGraph& step) {
  if (kind == Normalization::none || step.overrides.contains("x")) return;
  const OriginScope origin(step.graph, Pass::forward, "x", "normalize");
  const Expr x = step.names.find("x");
  Shape features = x.shape();
  features[0] = 1;
  const Expr centre = step.variable({.name = "data.centre", .shape = features});
  const Expr width = step.variable({.name = "data.width", .shape = features});
  // A constant column is divided by 1.
  const auto standard = [](const Spread& s) { return std::pair(s.mean, s.max > s.min ? std::sqrt(s.variance) : 1); };
  const auto minmax = [](const Spread& s) { return std::pair(s.min, s.max > s.min ? s.max - s.min : 1); };
  step.fits.push_back({x, features, centre, width, kind == Normalization::standard ? +standard : +minmax});
  step.define({"x"}, (x - centre) / width);
}

void preprocess(const Expression& assignment, StepGraph& step) {
  const std::string& name = assignment.assigned;
  const OriginScope origin(step.graph, Pass::forward, name.empty() ? "print" : name);
  const Expr value = compile(assignment, step.names, step.graph);
  if (name.empty()) return;
  if (name != "x" && name != "y_true") {
    step.assign(name, value, assignment.where);
  } else if (value.rank() == 0 || value.shape()[0] != step.variant.batch_size) {
    throw InputError("{}: gives {} the shape {}, but its first axis must stay the batch", assignment.where, name,
                     to_string(value.shape()));
  } else {
    step.define({name}, to_float(value));
  }
}

void add_placeholders(const RunSpec& spec, StepGraph& step) {
  if (step.overrides.contains("y_true")) step.define({"y_true"}, {});
  if (step.overrides.contains("x")) {
    step.define({"x"}, {});
  } else if (!spec.step.models.empty()) {
    const std::optional<Shape>& shape = spec.step.models[0].layers[0].input_shape;
    if (!shape)
      throw InputError(R"(data: is missing; add it, as in "data": {{"train": "train.csv", "target": "label"}})");
    step.define({"x"}, batch_input(step, "x", *shape));
  }
}

std::string place_of(const Source& source, int64_t row) {
  return source.line ? place_in_table(source.file, *source.line, source.column.value_or(""))
                     : fmt::format("{}: row {}", source.file, row);
}

// A misspelt label pushes the last class out, so the line that is named is seldom the one to mend.
std::string classes_line(std::span<const std::string> names) {
  constexpr size_t kMostShown = 20;
  if (names.empty()) return "";
  return fmt::format("\n  the classes are '{}'{}", join(names.first(std::min(names.size(), kMostShown)), "', '"),
                     names.size() > kMostShown ? ", ..." : "");
}

void find_bad_label(const LabelRule& rule, const Data& data, Dataset& rows) {
  const auto most = static_cast<float>(rule.classes == 0 ? 1 : rule.classes - 1);
  std::vector<float> labels(element_count(*rows.y_shape()));
  for (int64_t sample = 0, row = 0; sample < rows.size(); ++sample) {
    rows.read({}, sample, 1, {.y = labels.data(), .rows = &row});
    for (const float& label : labels) {
      if (!std::isfinite(label) || label == rule.ignored || (label >= 0 && label <= most && label == std::floor(label)))
        continue;
      const std::string found =
          data.class_names().empty()
              ? fmt::format("{}", label)
              : fmt::format("'{}' (class {})", data.class_names().at(static_cast<size_t>(label)), label);
      const std::string place = place_of(rows.locate(row, Cell{true, &label - labels.data()}), row);
      if (rule.classes == 0)
        throw InputError(
            "{}: found the label {}, but binary_crossentropy takes 0 to 1; for more classes use "
            "sparse_categorical_crossentropy and a unit for each",
            place, found);
      throw InputError(
          "{}: found the label {}, but the output layer has {}, so it takes the class ids 0 to {}; change the "
          "labels, its units or the loss{}",
          place, found, counted(rule.classes, "unit"), most, classes_line(data.class_names()));
    }
  }
}

}  // namespace

void add_inputs(const RunSpec& spec, const Data* data, StepGraph& step) {
  if (data == nullptr) return add_placeholders(spec, step);
  step.rows = batch_input(step, "rows", {}, DType::int64);
  step.stored_x = batch_input(step, "x", data->train().x_shape());
  step.define({"rows"}, step.rows);
  step.define({"x"}, step.stored_x);
  if (data->train().y_shape()) add_labels(spec, *data, step);
  for (const Expression& assignment : spec.preprocess) preprocess(assignment, step);
  normalize(spec.data->normalize, step);
}

void read_batch(const StepGraph& step, Dataset& rows, Order order, int64_t first, ThreadPool* pool) {
  const auto floats = [](Expr leaf) { return leaf->op->storage()->floats().data(); };
  rows.read(order, first, step.variant.batch_size,
            {floats(step.stored_x), step.stored_y && rows.y_shape() ? floats(step.stored_y) : nullptr,
             step.rows->op->storage()->integers().data(), pool});
}

void check_labels(const StepGraph& step, const Data& data) {
  // Labels that preprocessing has changed are not checked here: a bad one gives a NaN, which is traced to its row.
  if (!step.label_rule || step.label_rule->labels != step.stored_y) return;
  const LabelRule& rule = *step.label_rule;
  const TargetSummary& targets = data.targets();
  if (rule.classes == 0 && !targets.whole_numbers) return;  // Soft targets.
  if (targets.whole_numbers && targets.min >= 0 &&
      targets.max < static_cast<float>(rule.classes == 0 ? 2 : rule.classes))
    return;
  find_bad_label(rule, data, data.train());
  if (data.validation() != nullptr) find_bad_label(rule, data, *data.validation());
}

}  // namespace tapdbg
