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

// One optimizer at work in one step.
class Minimizer::Updates {
 public:
  // `owner` starts the names of the optimizer's own variables.
  Updates(Minimizer& minimizer, const Optimizer& optimizer, const std::string& owner, bool active)
      : minimizer_(minimizer), step_(minimizer.step_), optimizer_(optimizer), owner_(owner), active_(active) {
    const OriginScope origin(step_.graph, Pass::update, owner + "learning_rate", optimizer.type);
    const Expr rate = to_float(compile(optimizer.learning_rate, step_.names, step_.graph));
    if (rate.rank() != 0)
      throw InputError("{}: has the shape {}, expected one number", optimizer.learning_rate.where,
                       to_string(rate.shape()));
    learning_rate_ = define({owner + "learning_rate", "", Name::Role::learning_rate},
                            step_.adjust_learning_rate ? step_.adjust_learning_rate(rate) : rate);
    if (!step_.names.knows("learning_rate"))
      define({"learning_rate", owner + "learning_rate", Name::Role::learning_rate}, learning_rate_);
    const Expr count = step_.variable({.name = owner + "optimizer.iterations", .dtype = DType::int64});
    const Expr next = count + 1;
    if (active) step_.change(count, next);
    iteration_ = to_float(next);
  }

  void apply(const Weight& weight, const WeightGradient& parts) {
    const OriginScope origin(step_.graph, Pass::update, weight.names[0].text, optimizer_.type);
    const Expr gradient = parts.whole();
    // The slots of a second optimizer for one weight are named after its loss.
    const std::string prefix = minimizer_.updated_.contains(weight.names[0].text) ? owner_ : "";
    const auto slot = [&](const std::string& name, const Shape& shape, double initial, const Descent::Next& next) {
      std::vector<Scope::Name> names;
      for (const Name& each : weight.names) {
        Name& added = names.emplace_back(each.derived(name, Name::Role::slot));
        added.text.insert(0, prefix);
        if (!added.alias_of.empty()) added.alias_of.insert(0, prefix);
      }
      return advance(names, shape, initial, next);
    };
    const auto shared_slot = [&](const std::string& name, double initial, const std::function<Expr(Expr)>& next) {
      Expr& value = shared_[name];
      if (!value)
        value = advance({{fmt::format("{}optimizer.{}", owner_, name), "", Name::Role::slot}}, {}, initial, next);
      return value;
    };
    const Expr before = step_.latest(weight.variable);
    const Expr decay = optimizer_.weight_decay > 0 ? learning_rate_ * optimizer_.weight_decay : Expr();
    Expr update = optimizer_.rule(
        {weight.names[0].text, before, decay, parts, gradient, learning_rate_, iteration_, slot, shared_slot});
    if (decay) update = update - before * decay;
    Expr after = before + update;
    if (weight.constraint) update = (after = weight.constraint(after)) - before;
    if (active_) step_.change(weight.variable, after);
    if (!active_) update = full(step_.graph, before.shape(), 0);
    if (!prefix.empty()) update = step_.names.find(weight.names[0].text + ".update") + update;
    for (const Scope::Name& name : weight.names) define(name.derived("update", Name::Role::update), update);
  }

 private:
  Expr define(const Scope::Name& name, Expr value) {
    minimizer_.derived_.insert(name.text);
    return step_.define(name, value);
  }

  Expr advance(const std::vector<Scope::Name>& names, const Shape& shape, double initial,
               const std::function<Expr(Expr)>& next) {
    const auto filled = [shape, initial] {
      Tensor tensor(shape);
      std::ranges::fill(tensor.floats(), static_cast<float>(initial));
      return tensor;
    };
    const Expr past =
        step_.variable({names[0].text, names.size() > 1 ? names[1].text : "", shape, Variables::Role::state, filled});
    const Expr value = next(past);
    if (active_) step_.change(past, value);
    for (const Scope::Name& name : names) define(name, active_ ? value : past);
    return value;
  }

  Minimizer& minimizer_;
  StepGraph& step_;
  const Optimizer& optimizer_;
  std::string owner_;
  bool active_;
  Expr learning_rate_;
  Expr iteration_;
  std::map<std::string, Expr> shared_;
};

void Minimizer::name_gradients(const Minimize& statement, Gradients& gradients,
                               const std::vector<const Weight*>& weights, const std::vector<Expr>& of_weights) {
  std::unordered_map<std::string, Expr> own;
  for (size_t i = 0; i < weights.size(); ++i)
    for (const Scope::Name& name : weights[i]->names) own[name.text] = of_weights[i];
  for (const Scope::Name& name : step_.names.names()) {
    if (derived_.contains(name.text) || name.text == statement.loss) continue;
    Name gradient = name.derived("grad", Name::Role::gradient);
    gradient.place = statement.key;
    const Expr value = step_.names.find(name.text);
    const bool updates_it = own.contains(name.text);
    const bool reached = updates_it || gradients.reaches(value);
    if ((updated_.contains(name.text) && !updates_it) || (!reached && step_.names.knows(gradient.text))) continue;
    derived_.insert(gradient.text);
    const auto [first, is_first] =
        reached ? reached_by_.try_emplace(name.text, statement.loss) : std::pair(reached_by_.end(), true);
    if (updates_it && !updated_.contains(name.text)) {
      step_.define(gradient, own[name.text]);
    } else if (is_first || first->second == statement.loss) {
      step_.names.define_lazily(
          gradient, [&gradients, value] { return gradients.of(value); }, reached);
    } else {
      step_.names.define_lazily(
          gradient,
          [text = name.text, one = first->second, other = statement.loss]() -> Expr {
            throw InputError("{0} feeds both {1} and {2}; say which, as in grad({1}, {0})", text, one, other);
          },
          false);
    }
  }
}

void Minimizer::minimize(const Minimize& statement, bool penalized) {
  const bool active = step_.variant.phase == Phase::train && (step_.variant.skipped >> statements_++ & 1) == 0;
  Expr loss = step_.names.find(statement.loss);
  if (!loss)
    throw InputError("{}: no earlier statement assigns '{}'; {}", statement.key, statement.loss,
                     step_.names.suggestion(statement.loss));
  const int earlier_times = times_minimized_[statement.loss]++;
  {
    const OriginScope origin(step_.graph, Pass::forward, statement.loss, "mean");
    loss = mean(loss);
    if (earlier_times == 0) step_.means.push_back({statement.loss, loss});
    if (!penalized) loss = calls_.with_penalties(loss, statement.models);
  }
  step_.suspects.push_back(step_.checked.emplace_back(loss));

  Gradients& gradients = step_.gradients.emplace_back(loss);
  std::vector<const Weight*> weights = calls_.weights_of(statement.models);
  std::vector<Expr> versions;
  for (const Weight* weight : weights)
    versions.insert(versions.end(), weight->versions.begin(), weight->versions.end());
  gradients.prepare(versions);
  // As in Keras, a weight that the loss does not depend on is left alone.
  std::vector<Expr> of_weights;
  std::erase_if(weights, [&](const Weight* weight) {
    const Expr gradient = gradient_of(*weight, gradients);
    if (gradient) of_weights.push_back(gradient);
    return !gradient;
  });
  if (weights.empty())
    step_.warnings.push_back(fmt::format("{}: no trainable weight gets a gradient from {}, so nothing is learned",
                                         statement.key, statement.loss));
  name_gradients(statement, gradients, weights, of_weights);
  if (active) step_.suspects.insert(step_.suspects.end(), of_weights.rbegin(), of_weights.rend());
  // Only clipping by value can make a finite update of a gradient that is not.
  if (active && statement.optimizer.clipvalue > 0)
    step_.checked.insert(step_.checked.end(), of_weights.begin(), of_weights.end());

  const std::string own_name =
      earlier_times == 0 ? statement.loss : fmt::format("{}_{}", statement.loss, earlier_times + 1);
  Updates updates(*this, statement.optimizer, penalized ? "" : own_name + ".", active);
  std::vector<WeightGradient> clipped;
  clipped.reserve(weights.size());
  for (size_t i = 0; i < weights.size(); ++i) clipped.emplace_back(of_weights[i], weights[i]->versions, gradients);
  if (!weights.empty()) {
    const OriginScope origin(step_.graph, Pass::update, statement.loss, "clip");
    statement.optimizer.clip_gradients(clipped);
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    updates.apply(*weights[i], clipped[i]);
    for (const Scope::Name& name : weights[i]->names) updated_.insert(name.text);
    if (active) step_.suspects.push_back(step_.latest(weights[i]->variable));
  }
}

}  // namespace tapdbg
