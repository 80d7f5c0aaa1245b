#include "tapdbg/nn/minimizer.h"

#include <algorithm>
#include <unordered_map>

#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/compile.h"

namespace tapdbg {
namespace {

// The sum over the values that the weight has had in this step; nothing if the loss depends on none.
Expr gradient_of(const Weight& weight, Gradients& gradients) {
  Expr total;
  if (weight.versions[0] != weight.variable && gradients.reaches(weight.variable))
    total = gradients.of(weight.variable);
  for (const Expr version : weight.versions)
    if (gradients.reaches(version)) total = total ? total + gradients.of(version) : gradients.of(version);
  return total;
}

}  // namespace

void Minimizer::name_gradients(const Objective& objective, const WeightGradients& found) {
  Gradients& gradients = *found.all;
  std::unordered_map<std::string, Expr> own;
  for (size_t i = 0; i < found.weights.size(); ++i)
    for (const Name& name : found.weights[i]->names) own[name.text] = found.values[i];
  for (const Name& name : step_.names.names()) {
    if (log_.derived.contains(name.text) || name.text == objective.loss) continue;
    Name gradient = name.derived("grad", Name::Role::gradient);
    gradient.place = objective.key;
    if (step_.names.knows(gradient.text) && !log_.derived.contains(gradient.text)) continue;  // The user's own.
    const Expr value = step_.names.find(name.text);
    const bool updates_it = own.contains(name.text);
    const bool reached = updates_it || gradients.reaches(value);
    if ((trained_.contains(name.text) && !updates_it) || (!reached && step_.names.knows(gradient.text))) continue;
    log_.derived.insert(gradient.text);
    const auto [first, is_first] =
        reached ? reached_by_.try_emplace(name.text, objective.loss) : std::pair(reached_by_.end(), true);
    if (updates_it && !trained_.contains(name.text)) {
      step_.define(gradient, own[name.text]);
    } else if (is_first || first->second == objective.loss) {
      step_.names.define_lazily(
          gradient, [&gradients, value] { return gradients.of(value); }, reached);
    } else {
      step_.names.define_lazily(
          gradient,
          [text = name.text, one = first->second, other = objective.loss]() -> Expr {
            throw InputError("{0} feeds both {1} and {2}; say which, as in grad({1}, {0})", text, one, other);
          },
          false);
    }
  }
}

Expr Minimizer::find_loss(const Objective& objective) const {
  const Expr loss = step_.names.find(objective.loss);
  if (!loss)
    throw InputError("{}: no earlier statement assigns '{}'; {}", objective.key, objective.loss,
                     step_.names.suggestion(objective.loss));
  return loss;
}

Minimizer::WeightGradients Minimizer::differentiate(const Objective& objective, Expr loss,
                                                    std::vector<const Weight*> weights, bool active) {
  step_.blame_roots.push_back(step_.checked.emplace_back(loss));
  WeightGradients found{std::move(weights), {}, &step_.gradients.emplace_back(loss)};
  std::vector<Expr> versions;
  for (const Weight* weight : found.weights)
    versions.insert(versions.end(), weight->versions.begin(), weight->versions.end());
  found.all->prepare(versions);
  // As in the frameworks, a weight that the loss does not depend on is left alone.
  std::erase_if(found.weights, [&](const Weight* weight) {
    const Expr gradient = gradient_of(*weight, *found.all);
    if (gradient) found.values.push_back(gradient);
    return !gradient;
  });
  if (found.weights.empty())
    step_.warnings.push_back(fmt::format("{}: no trainable weight gets a gradient from {}, so nothing is learned",
                                         objective.key, objective.loss));
  name_gradients(objective, found);
  for (const Weight* weight : found.weights)
    for (const Name& name : weight->names) trained_.insert(name.text);
  if (active) step_.blame_roots.insert(step_.blame_roots.end(), found.values.rbegin(), found.values.rend());
  return found;
}

void Minimizer::minimize(const Minimize& statement, bool penalized) {
  const bool active = training() && (step_.variant.skipped >> statements_++ & 1) == 0;
  const Objective objective{statement.key, statement.loss};
  Expr loss = find_loss(objective);
  const int earlier_times = times_minimized_[statement.loss]++;
  {
    const OriginScope origin(step_.graph, Pass::forward, statement.loss, "mean");
    loss = mean(loss);
    if (earlier_times == 0) step_.means.push_back({statement.loss, loss});
    if (!penalized) loss = weights_.with_penalties(loss, statement.models);
  }
  const auto [weights, values, all] = differentiate(objective, loss, weights_.of_models(statement.models), active);
  // Only clipping by value can make a finite update of a gradient that is not.
  if (active && statement.optimizer.clipvalue > 0)
    step_.checked.insert(step_.checked.end(), values.begin(), values.end());

  const std::string own_name =
      earlier_times == 0 ? statement.loss : fmt::format("{}_{}", statement.loss, earlier_times + 1);
  Updates updates(step_, log_, statement.optimizer, penalized ? "" : own_name + ".", active);
  std::vector<WeightGradient> parts;
  parts.reserve(weights.size());
  for (size_t i = 0; i < weights.size(); ++i) parts.emplace_back(values[i], weights[i]->versions, *all);
  updates.apply(weights, std::move(parts), statement.loss);
}

void Minimizer::set_gradient(Pending& pending, Expr gradient, Gradients* source) {
  pending.gradient = gradient;
  pending.source = source;
  if (pending.kept) step_.change(pending.kept, gradient ? gradient : full(step_.graph, pending.kept.shape(), 0));
}

void Minimizer::backward(const Backward& statement) {
  const OriginScope line(step_.graph, statement.code);
  const Objective objective{statement.key, statement.loss};
  Expr loss = find_loss(objective);
  {
    const OriginScope origin(step_.graph, Pass::forward, statement.loss, "sum");
    if (times_minimized_[statement.loss]++ == 0) step_.means.push_back({statement.loss, mean(loss)});
    loss = sum(loss);
  }
  const std::vector<const Weight*> listed = weights_.matching(statement.weights, statement.key);
  const auto [weights, values, all] = differentiate(objective, loss, listed, training());
  for (const Weight* weight : listed)
    if (!statement.accumulate) set_gradient(pending_[weight], {}, nullptr);
  for (size_t i = 0; i < weights.size(); ++i) {
    const std::string& name = weights[i]->names[0].text;
    const OriginScope origin(step_.graph, Pass::backward, name, "accumulate");
    const auto [entry, is_first] = pending_.try_emplace(weights[i]);
    Pending& pending = entry->second;
    if (is_first) {
      pending.gradient = pending.kept = step_.variable({.name = name + ".kept_grad", .shape = values[i].shape()});
      log_.derived.insert(name + ".kept_grad");
      step_.define(weights[i]->names[0].derived("kept_grad", Name::Role::slot), pending.kept);
    }
    set_gradient(pending, pending.gradient ? pending.gradient + values[i] : values[i],
                 pending.gradient ? nullptr : all);
    for (const Name& each : weights[i]->names) {
      Name gradient = each.derived("grad", Name::Role::gradient);
      gradient.place = statement.key;
      step_.define(gradient, pending.gradient);
    }
    // Any expression may stand between it and the update, and hide that it is not finite.
    if (training()) step_.blame_roots.push_back(step_.checked.emplace_back(pending.gradient));
  }
}

std::vector<const Weight*> Minimizer::optimize(const Optimize& statement, const Scope& scope) {
  const OriginScope line(step_.graph, statement.code);
  std::vector<const Weight*> weights = weights_.matching(statement.weights, statement.key);
  const auto compiled = [&](const Expression& expression, const std::string& name) {
    const OriginScope origin(step_.graph, Pass::update, name);
    return to_float(compile(expression, scope, step_.graph));
  };
  for (const auto& [name, expression] : statement.gradients) {
    const auto weight = std::ranges::find(weights, name, [](const Weight* each) { return each->names[0].text; });
    if (weight == weights.end())
      throw InputError("{}: {} is not among the weights that the statement optimizes", expression.where, name);
    const Expr gradient = compiled(expression, name);
    if (gradient.shape() != (*weight)->variable.shape())
      throw InputError("{}: has the shape {}, and the weight {}; expected the same", expression.where,
                       to_string(gradient.shape()), to_string((*weight)->variable.shape()));
    set_gradient(pending_[*weight], gradient, nullptr);
  }
  std::erase_if(weights,
                [&](const Weight* weight) { return !pending_.contains(weight) || !pending_[weight].gradient; });
  const Expr scale = statement.scale ? compiled(*statement.scale, "scale") : Expr();
  if (scale && scale.rank() != 0)
    throw InputError("{}: has the shape {}, expected one number", statement.scale->where, to_string(scale.shape()));

  Updates updates(step_, log_, statement.optimizer, statement.name.empty() ? "" : statement.name + ".", training());
  std::vector<WeightGradient> parts;
  for (const Weight* weight : weights) {
    Pending& pending = pending_[weight];
    const OriginScope origin(step_.graph, Pass::update, weight->names[0].text, "scale");
    parts.push_back(pending.source != nullptr ? WeightGradient(pending.gradient, weight->versions, *pending.source)
                                              : WeightGradient(pending.gradient));
    if (scale) {  // An embedding's gradient stays in parts, as tf.clip_by_global_norm leaves it.
      parts.back().change([&](Expr part) { return part * scale; });
      set_gradient(pending, parts.back().whole(), nullptr);
    }
  }
  updates.apply(weights, std::move(parts), "gradients");
  return weights;
}

}  // namespace tapdbg
