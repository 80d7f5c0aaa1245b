#include "tapdbg/nn/build_step.h"

#include <algorithm>

#include "tapdbg/graph/alias.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/call.h"
#include "tapdbg/lang/compile.h"
#include "tapdbg/nn/minimizer.h"

namespace tapdbg {
namespace {

// A model that reads x2 is called with a list, as in critic([image, label]).
bool takes_a_list(const Model& model) {
  const auto reads_second = [](const Expression& input) { return std::ranges::count(input.names(), "x2") > 0; };
  return std::ranges::any_of(model.layers,
                             [&](const Layer& layer) { return std::ranges::any_of(layer.inputs, reads_second); }) &&
         std::ranges::count(model.layers, "x2", &Layer::name) == 0;
}

class StepBuilder {
 public:
  StepBuilder(const StepSpec& spec, StepGraph& step)
      : spec_(spec), step_(step), calls_(std::make_shared<ModelCalls>(step)), minimizer_(step, *calls_) {
    // Watches may call models too, so the functions keep what they need alive.
    for (const Model& model : spec.models) {
      if (model.name.empty()) continue;
      const auto apply = [&model, &step, calls = calls_, training = training()](const Call& call) {
        const auto prefix = call.assigned().empty() ? std::nullopt : std::optional(call.assigned() + ".");
        const bool several = takes_a_list(model) && !step.names.knows("x2");
        const std::vector<Expr> inputs = several ? call.tensors("x") : std::vector{call.x()};
        return calls->call(model, inputs, prefix, call.flag("training", training))[0].value;
      };
      step.names.define_function(model.name, {{"x", "training"}, apply});
    }
  }

  void operator()(const Expression& statement) {
    const std::string& name = statement.assigned;
    const OriginScope origin(step_.graph, Pass::forward, name.empty() ? "print" : name);
    const size_t first_new = step_.graph.size();
    const Expr value = alias_if_older(compile(statement, step_.names, step_.graph), first_new);
    if (!name.empty()) step_.assign(name, value, statement.where);
  }

  void operator()(const Predict&) {
    const Expr x = step_.names.find("x");
    const std::vector<Masked> values =
        calls_->call(spec_.models[0], x ? std::vector{x} : std::vector<Expr>(), "", training());
    const std::vector<std::string> keys = spec_.output_keys();
    for (size_t i = 0; i < values.size(); ++i) {
      step_.define({.text = keyed("y_pred", keys[i]), .role = Name::Role::activation}, values[i].value);
      outputs_.push_back({.key = keys[i], .mask = values[i].mask});
    }
  }

  void operator()(const Score& score) {
    const Expr total = add_score(score, outputs_, step_);
    const Loss* builtin = spec_.builtin_loss();
    const OriginScope origin(step_.graph, Pass::forward, "loss", builtin ? builtin->type : "mean");
    step_.assign("loss", calls_->with_penalties(total, {""}), "loss", Name::Role::loss);
  }

  void operator()(const Minimize& statement) { minimizer_.minimize(statement, !spec_.all<Score>().empty()); }

  // As in Keras, each output's own loss is averaged too, without its entry of `loss_weights`.
  void add_means() {
    for (const ModelOutput& output : outputs_) {
      const Expr loss = output.key.empty() ? Expr() : step_.names.find(keyed("loss", output.key));
      if (loss) step_.means.push_back({output.key + "_loss", loss});
    }
    if (const Expr y_pred = outputs_.empty() ? step_.names.find("y_pred") : Expr())
      outputs_.push_back({.mask = calls_->with_mask(y_pred).mask, .sample_weight = sample_weight_of(step_, "")});
    add_metrics(spec_.metrics, outputs_, step_);
  }

  // Without data there are no targets, unless they are given, and so nothing after the model's outputs.
  bool lacks_targets() const {
    const auto has_target = [this](const std::string& key) { return step_.names.knows(keyed("y_true", key)); };
    return step_.fields.empty() && !std::ranges::all_of(spec_.output_keys(), has_target);
  }
  bool has_predicted() const { return !outputs_.empty() || step_.names.knows("y_pred"); }

 private:
  bool training() const { return step_.variant.phase == Phase::train; }

  const StepSpec& spec_;
  StepGraph& step_;
  std::shared_ptr<ModelCalls> calls_;
  Minimizer minimizer_;
  std::vector<ModelOutput> outputs_;
};

}  // namespace

void build_step(const StepSpec& spec, StepGraph& step) {
  StepBuilder builder(spec, step);
  for (const Statement& statement : spec.statements) {
    if (builder.lacks_targets() && builder.has_predicted()) break;
    try {
      std::visit(builder, statement);
    } catch (const InputError& error) {
      if (step.overrides.empty() || step.fields.empty()) throw;  // Without data, this is the config's only check.
      if (!step.left_out) step.left_out = error;
    }
  }
  if (!builder.lacks_targets()) builder.add_means();
  step.finished = true;
  std::unordered_map<const Tensor*, Variables::Role> roles;
  for (const Variables::Variable& variable : step.variables.all()) roles[variable.tensor.get()] = variable.role;
  for (const auto& [variable, value] : step.updates)
    if (roles[variable->op->storage()] == Variables::Role::weight)
      step.suspects.push_back(step.checked.emplace_back(value));
}

}  // namespace tapdbg
