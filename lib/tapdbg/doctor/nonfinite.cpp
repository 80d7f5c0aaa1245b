#include "tapdbg/doctor/nonfinite.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "tapdbg/doctor/remedies.h"
#include "tapdbg/doctor/rewrite.h"

namespace tapdbg {
namespace {

bool is_field(const std::string& name) {
  const std::string stem = name.substr(0, name.find('.'));
  return stem == FieldId{FieldKind::input}.name() || stem == FieldId{FieldKind::target}.name();
}

// What keeps an operation's operand within its domain, the plainest first. None if it was given too large a number,
// which is a sign of divergence.
std::vector<std::string_view> guards_for(const NonFinite& blamed) {
  const std::string op = blamed.op.substr(blamed.op.rfind('.') + 1);
  const auto is_any = [&](std::initializer_list<std::string_view> names) { return std::ranges::count(names, op) > 0; };
  const std::vector<float>& operands = blamed.inputs;
  if (operands.empty() || !std::ranges::all_of(operands, [](float value) { return std::abs(value) < 1e15; })) return {};
  const bool negative = operands[0] < 0;
  if (is_any({"log", "log2", "log10", "sqrt", "rsqrt"})) {
    if (is_field(blamed.name) && op == "log" && !negative) return {"log1p($0)"};
    // Unlike a floor, a softplus leaves a gradient by which a negative value can come back.
    if (negative && !is_field(blamed.name)) return {"$o(maximum($0, 1e-7))", "$o(softplus($0) + 1e-7)"};
    return {negative ? "$o(maximum($0, 1e-7))" : "$o($0 + 1e-7)"};
  }
  if (op == "log1p") return {"$o(maximum($0, -0.999999))", "$o(softplus($0))"};
  if (is_any({"/", "divide", "true_divide"})) {
    if (operands[0] == 0) return {"$0 / ($1 + 1e-7)", "divide_no_nan($0, $1)"};
    return {"divide_no_nan($0, $1)", "$0 / ($1 + 1e-7)"};
  }
  if (op == "reciprocal") return {"$o($0 + 1e-7)"};
  if (is_any({"**", "power", "pow"}) && operands[0] <= 0) return {"maximum($0, 1e-7) ** $1", "(abs($0) + 1e-7) ** $1"};
  if (is_any({"arccos", "arcsin", "arctanh", "acos", "asin", "atanh", "erfinv"}))
    return {"$o(clip($0, -0.999999, 0.999999))"};
  if (op == "norm") return {"$o(1e-7 + $0...)"};
  if (op == "std") return {"sqrt(var($0...) + 1e-7)"};
  return {};
}

// The activations that keep an output where its targets are, and where a logarithm of it exists.
std::vector<std::string_view> bounds_for(const DataSurvey& survey, const LayerOutline& layer) {
  const Spread& targets = survey.train.targets;
  if (survey.goal == Goal::classes && layer.units > 1) return {"softmax"};
  if (survey.goal == Goal::unknown) return {"sigmoid", "softplus"};
  if (survey.goal != Goal::amounts) return {"sigmoid"};
  if (targets.min < 0) return {};
  return {"softplus", targets.max <= 1 ? "sigmoid" : "exponential"};
}

std::vector<Remedy> bounded_outputs(const Trial& trial) {
  std::vector<Remedy> remedies;
  for (const Trial* view : trial.views()) {
    const Outline& outline = view->outline;
    for (const LayerOutline& layer : outline.layers) {
      const bool is_output = outline.output_layer() != nullptr ? &layer == outline.last_activation()
                                                               : !layer.hidden && !layer.width_option.empty();
      if (!is_output || layer.activation == "sigmoid" || layer.activation == "softmax") continue;
      const LayerOutline& sized = outline.output_layer() != nullptr ? *outline.output_layer() : layer;
      for (const std::string_view bound : bounds_for(*view->survey, sized))
        if (const Remedy remedy = with_activation(layer, bound);
            bound != layer.activation && std::ranges::count(remedies, remedy) == 0)
          remedies.push_back(remedy);
    }
  }
  return remedies;
}

// Blames what the user wrote: an expression, or else the layer or loss in which it happened.
Hypothesis written_fault(const Trial& trial, const NonFinite& blamed, Hypothesis sign) {
  const bool in_inputs = is_field(blamed.name);
  const Origin origin{blamed.pass, blamed.name, blamed.op, blamed.excerpt, blamed.code};
  for (const std::string_view guard : guards_for(blamed))
    sign.remedies.push_back(rewrite_operation(trial.spec.config, origin, guard));
  std::erase(sign.remedies, Remedy());
  sign.weight = kStrongCause;
  if (sign.remedies.empty()) {
    sign.key = in_inputs ? "data.preprocess" : trial.outline.custom_step ? "step" : "loss";
    for (const LayerOutline& layer : trial.outline.layers)
      if (layer.output == blamed.name) sign.key = layer.key;
    return sign;
  }
  const bool takes_positives = blamed.op.find("log") != std::string::npos || blamed.inputs[0] < 0;
  if (const std::vector<Remedy> bounds = bounded_outputs(trial); takes_positives && !in_inputs)
    sign.remedies.insert(sign.remedies.begin(), bounds.begin(), bounds.end());
  // Other settings only put such a NaN off, unless the rate is so high that it would break any loss.
  const auto is_wild = [&](const OptimizerOutline& optimizer) { return lower_rate(optimizer, {}).weight >= kCause; };
  if (in_inputs || blamed.moment.step == 1 || std::ranges::none_of(trial.outline.optimizers, is_wild))
    sign.weight = kDefiniteFault;
  sign.operation = blamed.excerpt;
  return sign;
}

}  // namespace

Hypotheses non_finite(const Trial& trial) {
  const std::optional<NonFinite>& blamed = trial.vitals.nonfinite;
  if (!blamed || blamed->pass == Pass::data) return {};
  const Hypothesis sign{.where = blamed->name,
                        .evidence = describe_nonfinite(*blamed),
                        .watch = blamed->name,
                        .step = blamed->moment.step,
                        .conclusive = true};
  Hypotheses found;
  const bool overflowed = std::ranges::any_of(blamed->inputs, [](float input) { return std::abs(input) > 50; });
  if (blamed->moment.step == 1 || is_field(blamed->name) ||
      (!blamed->excerpt.empty() && (!overflowed || !guards_for(*blamed).empty())))
    found.push_back(written_fault(trial, *blamed, sign));
  for (const OptimizerOutline& optimizer : trial.outline.optimizers)
    std::ranges::copy(calmer_steps(trial, optimizer, sign), std::back_inserter(found));
  return found;
}

}  // namespace tapdbg
