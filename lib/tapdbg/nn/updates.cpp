#include "tapdbg/nn/updates.h"

#include <algorithm>

#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/compile.h"

namespace tapdbg {

Updates::Updates(StepGraph& step, UpdateLog& log, const Optimizer& optimizer, std::string owner, bool active)
    : step_(step), log_(log), optimizer_(optimizer), owner_(std::move(owner)), active_(active) {
  const std::string rate_name = owner_ + "learning_rate";
  const OriginScope origin(step_.graph, Pass::update, rate_name, optimizer.type);
  const Expr rate = number(optimizer.learning_rate);
  learning_rate_ = define({rate_name, "", Name::Role::learning_rate},
                          step_.adjust_learning_rate ? step_.adjust_learning_rate(rate) : rate);
  if (!step_.names.knows("learning_rate"))
    define({"learning_rate", rate_name, Name::Role::learning_rate}, learning_rate_);
  const Expr count = step_.variable({.name = owner_ + "optimizer.iterations", .dtype = DType::int64});
  const Expr next = step_.latest(count) + 1;
  if (active) step_.change(count, next);
  iteration_ = to_float(next);
}

void Updates::apply(const std::vector<const Weight*>& weights, std::vector<WeightGradient> gradients,
                    const std::string& clipped_as) {
  if (!weights.empty()) {
    const OriginScope origin(step_.graph, Pass::update, clipped_as, "clip");
    optimizer_.clip_gradients(gradients);
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    apply(*weights[i], gradients[i]);
    if (active_) step_.blame_roots.push_back(step_.latest(weights[i]->variable));
  }
}

void Updates::apply(const Weight& weight, const WeightGradient& parts) {
  const std::string& weight_name = weight.names[0].text;
  const OriginScope origin(step_.graph, Pass::update, weight_name, optimizer_.type);
  const Expr gradient = parts.whole();
  // The slots of a second optimizer for one weight have that optimizer's name in front.
  const auto [first, is_first] = log_.first_owner.try_emplace(weight_name, owner_);
  const std::string prefix = first->second == owner_ ? "" : owner_.empty() ? "optimizer." : owner_;
  const auto slot = [&](const std::string& name, const Shape& shape, double initial, const UpdateContext::Next& next) {
    std::vector<Name> names;
    for (const Name& each : weight.names) {
      Name& added = names.emplace_back(each.derived(name, Name::Role::slot));
      added.text.insert(0, prefix);
      if (!added.alias_of.empty()) added.alias_of.insert(0, prefix);
    }
    return advance(names, shape, initial, next);
  };
  const auto shared_slot = [&](const std::string& name, double initial, const UpdateContext::Next& next) {
    Expr& value = shared_[name];
    if (!value)
      value = advance({{fmt::format("{}optimizer.{}", owner_, name), "", Name::Role::slot}}, {}, initial, next);
    return value;
  };
  const auto evaluate = [this](const Expression& option) { return number(option); };
  const Expr before = step_.latest(weight.variable);
  const Expr decay = optimizer_.weight_decay > 0 ? learning_rate_ * optimizer_.weight_decay : Expr();
  Expr update = optimizer_.rule(
      {weight_name, before, decay, parts, gradient, learning_rate_, iteration_, slot, shared_slot, evaluate});
  if (decay) update = update - before * decay;
  Expr after = before + update;
  if (weight.constraint) update = (after = weight.constraint(after)) - before;
  if (active_) step_.change(weight.variable, after);
  if (!active_) update = full(step_.graph, before.shape(), 0);
  if (!is_first) update = step_.names.find(weight_name + ".update") + update;
  for (const Name& name : weight.names) define(name.derived("update", Name::Role::update), update);
}

Expr Updates::number(const Expression& option) const {
  const Expr value = to_float(compile(option, step_.names, step_.graph));
  if (value.rank() != 0)
    throw InputError("{}: has the shape {}, expected one number", option.where, to_string(value.shape()));
  return value;
}

Expr Updates::define(const Name& name, Expr value) {
  log_.derived.insert(name.text);
  return step_.define(name, value);
}

Expr Updates::advance(const std::vector<Name>& names, const Shape& shape, double initial,
                      const UpdateContext::Next& next) {
  const auto filled = [shape, initial] {
    Tensor tensor(shape);
    std::ranges::fill(tensor.floats(), static_cast<float>(initial));
    return tensor;
  };
  const Expr variable =
      step_.variable({names[0].text, names.size() > 1 ? names[1].text : "", shape, Variables::Role::state, filled});
  const Expr past = step_.latest(variable);
  const Expr value = next(past);
  if (active_) step_.change(variable, value);
  for (const Name& name : names) define(name, active_ ? value : past);
  return value;
}

}  // namespace tapdbg
