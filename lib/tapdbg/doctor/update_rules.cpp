// Each gradient goes into one update of its weight.
#include <algorithm>
#include <cmath>
#include <map>

#include "tapdbg/doctor/examination.h"
#include "tapdbg/doctor/script_weights.h"
#include "tapdbg/doctor/source_line.h"

namespace tapdbg {
namespace {

Hypothesis fault_in(const std::string& key, const std::optional<Code>& code, const std::vector<std::string>& weights,
                    std::string evidence, std::string advice) {
  Hypothesis found{.weight = kDefiniteFault,
                   .where = weights[0],
                   .evidence = std::move(evidence),
                   .watch = fmt::format("norm({})", weights[0]),
                   .key = key};
  found.code = code;
  found.advice = std::move(advice);
  return found;
}

// The weights that a gradient reaches, and that nothing changes.
std::vector<std::string> idle_weights(const Examination& exam) {
  std::vector<std::string> names;
  for (const auto& [name, variable, updated] : trainable_weights(exam))
    if (!updated && exam.anatomy.gets_gradient(variable)) names.push_back(name);
  return names;
}

// An update that finds no gradients lists no weights.
const Optimize* empty_update(const Examination& exam) {
  for (const Optimize* statement : exam.trial.spec.step.all<Optimize>())
    if (statement->weights.empty()) return statement;
  return nullptr;
}

// Whether some of them still look as an initializer leaves them: constant, or evenly spread, or standard normal as a
// table of embeddings is. Training gives a kernel tails.
bool look_untrained(const Trial& trial, const std::vector<std::string>& names) {
  constexpr int64_t kFewestToTell = 64;
  constexpr double kWidestEven = 4;  // From least to greatest, in deviations. An even spread has 3.46.
  constexpr double kNearOne = 0.25;  // A small table's deviation varies that much.
  const WeightVitals* largest = nullptr;
  for (const WeightVitals& weights : trial.vitals.weights) {
    if (std::ranges::count(names, weights.name) == 0) continue;
    if (weights.initial.min == weights.initial.max && element_count(weights.shape) > 1) return true;
    if (largest == nullptr || element_count(weights.shape) > element_count(largest->shape)) largest = &weights;
  }
  if (largest == nullptr || element_count(largest->shape) < kFewestToTell) return true;
  const Spread& spread = largest->initial;
  return spread.max - spread.min < kWidestEven * deviation(spread) || std::abs(deviation(spread) - 1) < kNearOne;
}

Hypotheses not_optimized(const Examination& exam) {
  const std::vector<std::string> weights = idle_weights(exam);
  if (weights.empty() || empty_update(exam) != nullptr) return {};
  const std::vector<const Optimize*> updates = exam.trial.spec.step.all<Optimize>();
  const auto* listed = first_to_list<Backward>(exam, weights[0]);
  const Backward* last = exam.trial.spec.step.all<Backward>().back();
  Hypothesis found = fault_in(
      last->key, last->code, weights, fmt::format("the loss depends on {}, which nothing updates", some_of(weights)),
      "give the optimizer every weight: make it after the model is complete, and keep layers in an nn.ModuleList and "
      "tensors in an nn.Parameter; or freeze them");
  if (updates.empty()) {
    if (const std::optional<Code> made = code_at(exam.config(), "optimizer")) found.code = made;
    return {found};
  }
  // A backbone or a teacher that was trained before may be left out on purpose, so a trial must show the harm.
  if (!look_untrained(exam.trial, weights)) found.weight = kCause;
  const Optimize& update = *updates.back();
  found.key = update.key + ".optimize";
  // A gradient that was taken and then left is the optimizer's doing.
  if (listed != nullptr) found.code = code_at(exam.config(), exam.trial.outline.optimizers.back().key);
  if (!found.code) found.code = update.code;
  Remedy remedy{listing(found.key, update.weights, weights)};
  remedy.push_back(listed == nullptr ? listing(last->key + ".weights", last->weights, weights)
                                     : listed->key + ".accumulate=false");
  found.remedies = {remedy};
  return {found};
}

// A layer that is made in the forward pass gets new weights in every step. A capture of it ends after one step, which
// leaves nothing for a trial.
Hypotheses remade_weights(const Examination& exam) {
  const std::vector<TrainableWeight> all = trainable_weights(exam);
  for (const Change* change : exam.trial.spec.step.all<Change>()) {
    const auto weight = std::ranges::find(all, change->variable, &TrainableWeight::name);
    const Expr value = weight == all.end() ? Expr() : exam.step.latest(weight->variable);
    if (!value || exam.anatomy.is_learned(value) || !exam.anatomy.gets_gradient(value)) continue;
    return {fault_in(change->value.where, code_at(exam.config(), change->value.where), {weight->name},
                     fmt::format("every step makes {} anew, so nothing learned there lasts", weight->name),
                     "make the layer once, in __init__, and only call it here")};
  }
  return {};
}

Hypotheses uncleared_gradients(const Examination& exam) {
  std::map<const Backward*, std::vector<std::string>> by_statement;
  for (const auto& [name, variable, updated] : trainable_weights(exam)) {
    const Expr kept = exam.step.names.find(name + ".kept_grad");
    if (kept && updated && depends_on(exam.step.latest(variable), {&kept, 1}))
      by_statement[first_to_list<Backward>(exam, name)].push_back(name);
  }
  Hypotheses all;
  for (const Backward* statement : exam.trial.spec.step.all<Backward>()) {
    const std::vector<std::string>& weights = by_statement[statement];
    if (weights.empty()) continue;
    Hypothesis& found = all.emplace_back(
        fault_in(statement->key + ".accumulate", statement->code, weights,
                 fmt::format("each update of {} adds up the gradients of all steps so far", some_of(weights)),
                 "call optimizer.zero_grad() before this line"));
    found.watch = fmt::format("norm({}.kept_grad)", weights[0]);
    found.remedies = {{found.key + "=false"}};
  }
  return all;
}

Hypotheses cleared_gradients(const Examination& exam) {
  const std::string advice = "call zero_grad() before backward(), or after step(), and not between them";
  const auto evidence = [](const std::vector<std::string>& weights) {
    return fmt::format("the gradients of {} are cleared before the update", some_of(weights));
  };
  const std::vector<std::string> idle = idle_weights(exam);
  if (const Optimize* update = empty_update(exam); update != nullptr && !idle.empty()) {
    Hypothesis found = fault_in(update->key + ".optimize", update->code, idle, evidence(idle), advice);
    found.remedies = {{listing(found.key, {}, idle)}};
    return {found};
  }
  for (const Optimize* update : exam.trial.spec.step.all<Optimize>()) {
    std::vector<std::string> zeroed;
    Expr zeros;
    for (const auto& [name, given] : update->gradients) {
      const Expr gradient = exam.step.names.find(name + ".grad");
      if (!gradient || depends_on(exam.step.latest(exam.step.names.find(name)), {&gradient, 1})) continue;
      if (depends_on(exam.step.latest(exam.step.names.find(name)), exam.anatomy.inputs)) continue;
      zeroed.push_back(name);
      zeros = exam.step.names.find(given.text);
    }
    if (zeroed.empty()) continue;
    Hypothesis found = fault_in(update->key + ".gradients", update->code, zeroed, evidence(zeroed), advice);
    if (zeros && zeros->origin->code) found.code = *zeros->origin->code;
    found.remedies = {{found.key + "=null"}};
    return {found};
  }
  return {};
}

// Whether gradients are taken between the two losses, and no update depends on them.
bool is_wasted(const Examination& exam, const Backward& pass, const Backward& next) {
  const size_t end = exam.step.names.find(next.loss)->id;
  std::vector<bool> uses(exam.step.graph.size());
  const auto is_user = [&](Expr node) -> bool { return uses[node->id]; };
  for (size_t id = exam.step.names.find(pass.loss)->id; id < uses.size(); ++id) {
    const Expr node = exam.step.graph[id];
    uses[id] = (id < end && node->differentiated) || std::ranges::any_of(node->inputs, is_user);
  }
  return std::ranges::count(uses, true) > 0 && std::ranges::none_of(exam.step.updates, is_user, &Update::value);
}

// A later backward pass starts afresh before any update has used the one before it.
Hypotheses discarded_pass(const Examination& exam) {
  const std::vector<const Backward*> passes = exam.trial.spec.step.all<Backward>();
  std::vector<std::string> weights;
  Remedy remedy;
  const Backward* first = nullptr;
  for (size_t i = 1; i < passes.size(); ++i) {
    if (passes[i]->accumulate || passes[i]->weights != passes[i - 1]->weights) continue;
    if (!is_wasted(exam, *passes[i - 1], *passes[i])) continue;
    if (first == nullptr) first = passes[i];
    remedy.push_back(passes[i]->key + ".accumulate=true");
  }
  for (const TrainableWeight& weight : trainable_weights(exam))
    if (weight.updated && exam.anatomy.gets_gradient(weight.variable)) weights.push_back(weight.name);
  if (first == nullptr || weights.empty()) return {};
  Hypothesis found = fault_in(first->key + ".accumulate", first->code, weights,
                              fmt::format("the gradients of {} of the {} backward passes are cleared before the update",
                                          remedy.size(), passes.size()),
                              "to add up gradients, call zero_grad() only after step()");
  found.remedies = {remedy};
  return {found};
}

}  // namespace

std::vector<StepRule> update_rules() {
  return {{"cleared-gradients", cleared_gradients},
          {"cleared-gradients", discarded_pass},
          {"not-optimized", not_optimized},
          {"not-optimized", remade_weights},
          {"uncleared-gradients", uncleared_gradients}};
}

}  // namespace tapdbg
