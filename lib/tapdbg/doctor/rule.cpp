#include "tapdbg/doctor/rule.h"

#include <algorithm>
#include <cmath>

#include "tapdbg/doctor/remedies.h"

namespace tapdbg {
namespace {

std::vector<DoctorRule> doctor_rules() {
  std::vector<DoctorRule> all;
  for (const auto& table : {data_rules(), output_rules(), layer_rules(), run_rules()})
    all.insert(all.end(), table.begin(), table.end());
  return all;
}

std::pair<double, double> range_of(const std::string& activation) {
  if (activation == "sigmoid" || activation == "softmax") return {0, 1};
  if (activation == "tanh" || activation == "softsign") return {-1, 1};
  if (activation == "relu" || activation == "softplus" || activation == "exponential") return {0, HUGE_VAL};
  if (activation == "gelu" || activation == "silu") return {-0.3, HUGE_VAL};
  if (activation == "elu") return {-1, HUGE_VAL};
  if (activation == "selu") return {-1.76, HUGE_VAL};
  return {-HUGE_VAL, activation == "log_softmax" ? 0 : HUGE_VAL};
}

}  // namespace

Hypotheses hypotheses_about(const Trial& trial) {
  Hypotheses all = trial.in_step;
  for (const DoctorRule& rule : doctor_rules()) {
    for (const Trial* view : trial.views()) {
      for (Hypothesis& hypothesis : rule.suspect(*view)) {
        std::erase(hypothesis.remedies, Remedy());
        if (hypothesis.key.empty() && hypothesis.remedies.empty()) continue;
        if (hypothesis.key.empty()) hypothesis.key = key_of_change(hypothesis.remedies[0][0]);
        hypothesis.rule = rule.name;
        for (std::string* name : {&hypothesis.where, &hypothesis.watch})
          if (const auto own = view->outline.own_names.find(*name); own != view->outline.own_names.end())
            *name = own->second;
        const auto is_same = [&](const Hypothesis& seen) {
          return seen.rule == rule.name && seen.key == hypothesis.key && seen.remedies == hypothesis.remedies;
        };
        if (view == &trial || std::ranges::none_of(all, is_same)) all.push_back(std::move(hypothesis));
      }
    }
  }
  std::ranges::stable_sort(all, std::greater(), &Hypothesis::weight);
  return all;
}

bool learned_nothing(const Trial& trial) {
  const std::optional<Grade>& grade = trial.vitals.train;
  return !trial.broken() && grade && grade->skill() < kUselessSkill;
}

bool fits_training_rows(const Trial& trial) { return trial.vitals.train && trial.vitals.train->skill() >= kFullSkill; }

std::vector<const WeightVitals*> trained_kernels(const Trial& trial, size_t optimizer) {
  std::vector<const WeightVitals*> kernels;
  for (const WeightVitals& weights : trial.vitals.weights)
    if (weights.is_kernel() && !weights.gradient.empty() && weights.trainer == optimizer) kernels.push_back(&weights);
  return kernels;
}

std::optional<std::string> targets_beyond(const std::string& activation, std::span<const float> targets,
                                          const Spread& spread) {
  constexpr double kMostMissed = 0.03;  // Of the variance.
  const auto [low, high] = range_of(activation);
  double missed = 0;
  double outside = 0;
  for (const double target : targets) {
    if (!(target < low || target > high)) continue;
    missed += std::pow(target - std::clamp(target, low, high), 2);
    ++outside;
  }
  const auto count = static_cast<double>(targets.size());
  if (missed <= kMostMissed * count * spread.variance) return std::nullopt;
  return fmt::format("{} gives {:g} to {:g}, which leaves out {} of the targets ({:.4g} to {:.4g})", activation, low,
                     high, percent(outside / count), spread.min, spread.max);
}

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string refusal_of(const Trial& trial) {
  const std::string message = trial.refusal ? trial.refusal->what() : "";
  return "train refuses it: " + message.substr(0, message.find_first_of(";\n"));
}

std::string describe_nonfinite(const NonFinite& blamed) {
  const std::string_view value = std::isnan(blamed.value) ? "NaN" : "an infinity";
  std::string text = blamed.pass == Pass::data
                         ? fmt::format("the data gave {} {} at step {}", blamed.name, value, blamed.moment.step)
                         : fmt::format("{} in {} gave {} in the {} pass of step {}", blamed.op, blamed.name, value,
                                       to_string(blamed.pass), blamed.moment.step);
  if (blamed.source && blamed.source->line)
    text += fmt::format(", from {}:{}", blamed.source->file, *blamed.source->line);
  if (blamed.source && blamed.source->column) text += fmt::format(", column {}", *blamed.source->column);
  return text;
}

}  // namespace tapdbg
