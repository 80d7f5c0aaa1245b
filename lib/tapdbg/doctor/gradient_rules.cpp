// The way of a gradient from the loss to each weight.
#include <algorithm>
#include <map>
#include <utility>

#include "tapdbg/doctor/examination.h"
#include "tapdbg/doctor/remedies.h"
#include "tapdbg/doctor/rewrite.h"
#include "tapdbg/doctor/script_weights.h"
#include "tapdbg/graph/op.h"

namespace tapdbg {
namespace {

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

// Has the backward passes that cross the barrier reach the weights behind it.
Remedy with_weights_listed(const Examination& exam, Expr barrier, const std::vector<std::string>& weights) {
  Remedy remedy;
  bool follows_update = false;  // Then it begins their gradients, whatever it does to those of the last update.
  for (const Statement& statement : exam.trial.spec.step.statements) {
    follows_update = follows_update || std::holds_alternative<Optimize>(statement);
    const auto* backward = std::get_if<Backward>(&statement);
    if (backward == nullptr || !depends_on(exam.step.names.find(backward->loss), {&barrier, 1})) continue;
    remedy.push_back(listing(backward->key + ".weights", backward->weights, weights));
    if (std::exchange(follows_update, false) && backward->accumulate)
      remedy.push_back(backward->key + ".accumulate=false");
  }
  return remedy;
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
  for (Remedy& remedy : found.remedies) remedy = joined(remedy, with_weights_listed(exam, barrier, weights));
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

}  // namespace

std::vector<StepRule> gradient_rules() { return {{"no-gradient", cut_gradient}}; }

}  // namespace tapdbg
