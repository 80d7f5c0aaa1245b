// The way of a gradient: from the loss to each weight, and from there into one update.
#include <algorithm>
#include <map>

#include "tapdbg/base/text.h"
#include "tapdbg/doctor/examination.h"
#include "tapdbg/doctor/remedies.h"
#include "tapdbg/doctor/rewrite.h"
#include "tapdbg/doctor/source_line.h"
#include "tapdbg/graph/op.h"

namespace tapdbg {
namespace {

struct TrainableWeight {
  std::string name;
  Expr variable;
  bool updated;
};

// Of a step that is written with `backward`. What a script has frozen is a buffer, or a layer that is not trainable.
std::vector<TrainableWeight> trainable_weights(const Examination& exam) {
  std::vector<TrainableWeight> weights;
  if (!exam.trial.outline.scripted) return weights;
  for (const Variables::Variable& variable : exam.step.variables.all()) {
    const Expr node = variable.role == Variables::Role::weight ? exam.step.names.find(variable.name) : Expr();
    const auto is_exempt = [&](const LayerOutline& layer) {
      return variable.name.starts_with(layer.weights + ".") &&
             (!layer.trainable() || layer.type == "batch_normalization");
    };
    const bool updated = node && exam.step.latest(node) != node;
    if (node && (exam.step.names.knows(variable.name + ".update") ||
                 std::ranges::none_of(exam.trial.outline.layers, is_exempt)))
      weights.push_back({variable.name, node, updated});
  }
  return weights;
}

template <typename Statement>
bool lists(const Statement* statement, const std::string& weight) {
  return std::ranges::any_of(statement->weights,
                             [&](const std::string& each) { return matches_pattern(each, weight); });
}

template <typename Statement>
const Statement* first_to_list(const Examination& exam, const std::string& weight) {
  for (const Statement* statement : exam.trial.spec.step.all<Statement>())
    if (lists(statement, weight)) return statement;
  return nullptr;
}

// The change that adds weights to a statement's list.
std::string listing(const std::string& key, std::vector<std::string> patterns, const std::vector<std::string>& added) {
  patterns.insert(patterns.end(), added.begin(), added.end());
  return fmt::format(R"({}=["{}"])", key, join(patterns, R"(",")"));
}

std::string some_of(const std::vector<std::string>& names) {
  return names.size() > 2 ? fmt::format("{} and {} more weights", names[0], names.size() - 1) : join(names, " and ");
}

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

// The last node at which the gradient stops on its way back to a weight. Nothing if the loss does not depend on it.
Expr gradient_barrier(const Anatomy& anatomy, Expr weight) {
  std::vector<bool> connected(weight.graph().size());
  connected[weight->id] = true;
  Expr barrier;
  for (const Expr node : anatomy.nodes) {
    for (size_t i = 0; i < node->inputs.size() && node->origin->pass == Pass::forward; ++i) {
      if (!connected[node->inputs[i]->id]) continue;
      const bool passes = passes_gradient(node, i);
      connected[node->id] = connected[node->id] || passes;
      if (!passes) barrier = node;
    }
  }
  return barrier;
}

// A script's NumPy results are stored, so a value that went that way ends in a statement that only marks its leaving.
Expr exit_to_numpy(const Examination& exam, Expr weight) {
  for (const Expression* statement : exam.trial.spec.step.all<Expression>()) {
    const Expr value = exam.step.names.find(statement->assigned);
    if (value && statement->root.kind == Syntax::Kind::call && statement->root.text == "stop_gradient" &&
        !exam.anatomy.in_loss(value) && depends_on(value, {&weight, 1}))
      return value;
  }
  return {};
}

// What passes the gradient on, with values as near to the barrier's as can be.
std::vector<Remedy> ways_through(const Examination& exam, Expr barrier) {
  const auto with = [&](std::string_view pattern) { return rewrite_node(exam.config(), barrier, pattern); };
  const std::string& op = barrier->origin->op;
  if (barrier->op->is_view()) return {with("$0")};
  if (op == ">" || op == ">=") return {with("sigmoid($0 - $1)")};
  if (op == "<" || op == "<=") return {with("sigmoid($1 - $0)")};
  return {with("$0 + stop_gradient($$ - $0)")};
}

Hypothesis barrier_fault(const Examination& exam, Expr barrier, const std::vector<std::string>& weights) {
  const bool is_stop = barrier->op->is_view();
  const bool is_followed = exam.anatomy.in_loss(barrier);
  const std::string cause = !is_followed ? "their result leaves the framework"
                            : is_stop    ? "their result is detached"
                                      : fmt::format("`{}` is a step function, with a slope of 0", barrier->origin->op);
  Hypothesis found = exam.fault_at(
      barrier, fmt::format("no gradient reaches {}, which the optimizer is to train: {}", some_of(weights), cause),
      is_stop ? "keep the value a tensor of the framework: no detach, no_grad, stop_gradient or NumPy"
              : "train on the smooth value, such as a sigmoid or a softmax, and round only to predict");
  found.where = weights[0];
  found.watch = fmt::format("norm({})", weights[0]);
  if (is_followed) found.remedies = ways_through(exam, barrier);
  std::erase(found.remedies, Remedy());
  for (Remedy& remedy : found.remedies)
    for (const Backward* backward : exam.trial.spec.step.all<Backward>())
      if (depends_on(exam.step.names.find(backward->loss), {&barrier, 1}))
        remedy.push_back(listing(backward->key + ".weights", backward->weights, weights));
  return found;
}

// In a config, a step function is seldom meant, but a stop_gradient is.
Hypotheses step_function(const Examination& exam) {
  for (const Expr node : exam.anatomy.nodes) {
    if (node->op->storage() == nullptr || !exam.anatomy.is_learned(node) || exam.anatomy.gets_gradient(node)) continue;
    const Expr barrier = gradient_barrier(exam.anatomy, node);
    if (!barrier || barrier->op->is_view() || barrier->origin->excerpt.empty()) continue;
    Hypothesis found = barrier_fault(exam, barrier, {node->origin->name});
    found.weight = kStrongCause;
    return {found};
  }
  return {};
}

Hypotheses cut_gradient(const Examination& exam) {
  if (!exam.trial.outline.scripted) return step_function(exam);
  const std::vector<TrainableWeight> all = trainable_weights(exam);
  const bool trains_any = std::ranges::any_of(all, &TrainableWeight::updated);
  std::map<size_t, std::vector<std::string>> by_barrier;
  for (const auto& [name, variable, updated] : all) {
    // A weight that no optimizer has either is frozen on purpose.
    if (updated || exam.anatomy.gets_gradient(variable) || (trains_any && !first_to_list<Optimize>(exam, name)))
      continue;
    const Expr barrier =
        exam.anatomy.in_loss(variable) ? gradient_barrier(exam.anatomy, variable) : exit_to_numpy(exam, variable);
    if (barrier) by_barrier[barrier->id].push_back(name);
  }
  Hypotheses found;
  for (const auto& [id, weights] : by_barrier) found.push_back(barrier_fault(exam, exam.step.graph[id], weights));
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

Hypotheses not_optimized(const Examination& exam) {
  const std::vector<std::string> weights = idle_weights(exam);
  if (weights.empty() || empty_update(exam) != nullptr) return {};
  const std::vector<const Optimize*> updates = exam.trial.spec.step.all<Optimize>();
  const auto* listed = first_to_list<Backward>(exam, weights[0]);
  const Backward* last = exam.trial.spec.step.all<Backward>().back();
  Hypothesis found = fault_in(
      last->key, last->code, weights, fmt::format("the loss depends on {}, which nothing updates", some_of(weights)),
      "give the optimizer every weight, and keep layers in an nn.ModuleList, not a plain list; or freeze them");
  if (updates.empty()) return {found};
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

}  // namespace

std::vector<StepRule> gradient_rules() {
  return {{"no-gradient", cut_gradient},
          {"cleared-gradients", cleared_gradients},
          {"not-optimized", not_optimized},
          {"uncleared-gradients", uncleared_gradients}};
}

}  // namespace tapdbg
