#include "tapdbg/nn/build_step.h"

#include <algorithm>

#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/call.h"
#include "tapdbg/lang/compile.h"
#include "tapdbg/nn/minimizer.h"

namespace tapdbg {
namespace {

// A class that is not listed has the weight 1.
Expr weighted_by_class(Expr terms, Expr y_true, const std::map<int64_t, double>& class_weight) {
  const int64_t unlisted = class_weight.rbegin()->first + 1;
  std::vector<float> table(unlisted + 1, 1);
  for (const auto& [id, weight] : class_weight) table[id] = static_cast<float>(weight);
  Expr ids = floor(y_true + 0.5);
  if (!terms.graph().numerics.class_weight_rounds_half_up()) {
    const Expr is_odd_tie = equal(y_true % 2, 0.5);
    ids = ids - is_odd_tie;
  }
  if (y_true.rank() > 1) ids = y_true.shape().back() > 1 ? argmax(y_true, -1) : sum(ids, {-1});
  const Expr capped = minimum(ids, static_cast<double>(unlisted));
  Expr weights = take(constant(terms.graph(), Tensor({unlisted + 1}, table)),
                      where(ids < 0, static_cast<double>(unlisted), capped), 0);
  if (terms.rank() < weights.rank())
    throw InputError("needs a loss with a term for each sample, but this one has the shape {}",
                     to_string(terms.shape()));
  while (weights.rank() < terms.rank()) weights = expand_dims(weights, -1);
  return terms * weights;
}

class StepBuilder {
 public:
  StepBuilder(const StepSpec& spec, StepGraph& step)
      : spec_(spec), step_(step), calls_(std::make_shared<ModelCalls>(step)), minimizer_(step, *calls_) {
    // Watches may call models too, so the functions keep what they need alive.
    for (const Model& model : spec.models) {
      if (model.name.empty()) continue;
      step.names.define_function(
          model.name, {{"x", "training"}, [&model, calls = calls_, training = training()](const Call& call) {
                         const auto prefix =
                             call.assigned().empty() ? std::nullopt : std::optional(call.assigned() + ".");
                         return calls->call(model, {call.x()}, prefix, call.flag("training", training))[0].value;
                       }});
    }
  }

  void operator()(const Expression& statement) {
    const std::string& name = statement.assigned;
    const OriginScope origin(step_.graph, Pass::forward, name.empty() ? "print" : name);
    const Expr value = compile(statement, step_.names, step_.graph);
    if (!name.empty()) step_.assign(name, value, statement.where);
  }

  void operator()(const Predict&) {
    step_.define({"y_pred"}, calls_->call(spec_.models[0], {step_.names.find("x")}, "", training())[0].value);
  }

  void operator()(const Score& score) {
    const Loss* loss = std::get_if<Loss>(&score.terms);
    const OriginScope origin(step_.graph, Pass::forward, "loss", loss ? loss->type : "mean");
    Expr terms =
        loss ? builtin_terms(*loss) : to_float(compile(std::get<Expression>(score.terms), step_.names, step_.graph));
    if (!score.class_weight.empty() && step_.variant.phase == Phase::train) {
      const Expr y_true = compared_tensor(step_, "y_true", "class_weight");
      terms = placed_at("class_weight", [&] { return weighted_by_class(terms, y_true, score.class_weight); });
    }
    terms = step_.define({"loss.per_sample"}, terms);
    step_.assign("loss", calls_->with_penalties(loss && loss->summed ? sum(terms) : mean(terms), {""}), "loss");
  }

  void operator()(const Minimize& statement) { minimizer_.minimize(statement, !spec_.all<Score>().empty()); }

  ModelOutput output() const {
    const Expr y_pred = step_.names.find("y_pred");
    return {"", spec_.builtin_loss(), y_pred ? calls_->with_mask(y_pred).mask : Expr()};
  }

 private:
  bool training() const { return step_.variant.phase == Phase::train; }

  Expr builtin_terms(const Loss& loss) {
    const Expr y_pred = compared_tensor(step_, "y_pred", "loss");
    const Expr y_true = compared_tensor(step_, "y_true", "loss");
    return placed_at("loss", [&] {
      if (loss.labels == Loss::Labels::binary) step_.label_rule = {y_true, 0};
      if (loss.labels == Loss::Labels::ids)
        step_.label_rule = {y_true, y_pred.shape()[checked_axis(loss.class_axis, y_pred.shape())], loss.ignored_class};
      const Expr terms = loss.terms(y_true, y_pred);
      if (!loss.ignored_class || loss.summed) return terms;
      // The mean is over the terms that are not ignored.
      return terms *
             (static_cast<double>(terms.size()) / maximum(to_float(sum(not_equal(y_true, *loss.ignored_class))), 1));
    });
  }

  const StepSpec& spec_;
  StepGraph& step_;
  std::shared_ptr<ModelCalls> calls_;
  Minimizer minimizer_;
};

}  // namespace

void build_step(const StepSpec& spec, StepGraph& step) {
  StepBuilder builder(spec, step);
  for (const Statement& statement : spec.statements) {
    // Without data there is no y_true, and so nothing after the model's output.
    if (!step.stored_x && !step.names.knows("y_true") && step.names.knows("y_pred")) break;
    std::visit(builder, statement);
  }
  if (step.stored_x || step.names.knows("y_true")) add_metrics(spec.metrics, {builder.output()}, step);
  std::unordered_map<const Tensor*, Variables::Role> roles;
  for (const Variables::Variable& variable : step.variables.all()) roles[variable.tensor.get()] = variable.role;
  for (const auto& [variable, value] : step.updates)
    if (roles[variable->op->storage()] == Variables::Role::weight)
      step.suspects.push_back(step.checked.emplace_back(value));
}

}  // namespace tapdbg
