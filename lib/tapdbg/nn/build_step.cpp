#include "tapdbg/nn/build_step.h"

#include <algorithm>
#include <utility>

#include "tapdbg/base/text.h"
#include "tapdbg/graph/alias.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/call.h"
#include "tapdbg/lang/compile.h"
#include "tapdbg/nn/minimizer.h"
#include "tapdbg/nn/model_calls.h"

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
      : spec_(spec),
        step_(step),
        scope_(&step.names),
        calls_(std::make_shared<ModelCalls>(step)),
        minimizer_(step, calls_->weights()) {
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

  void declare_variables() {
    for (const auto* list : {&spec_.parameters, &spec_.buffers}) {
      const bool trained = list == &spec_.parameters;
      for (const auto& [text, key, shape] : *list) {
        const Expr variable =
            step_.variable({text, "", shape, trained ? Variables::Role::weight : Variables::Role::fitted});
        if (step_.variables.lacks_values(text) && trained)
          throw InputError("{}: has no starting values; name a file that has them in `weights`", key);
        const Name name{
            .text = text, .role = Name::Role::weight, .layer = text.substr(0, text.rfind('.')), .place = key};
        const Expr value = step_.assign(name, variable);
        if (trained) calls_->add_parameter(name, value);
      }
    }
  }

  void operator()(const Expression& statement) { assign(statement, {.text = statement.assigned}); }
  void operator()(const ModuleOutput& output) {
    assign(output.value,
           {.text = output.value.assigned, .role = Name::Role::activation, .layer = output.value.assigned});
  }

  void operator()(const Layer& layer) {
    step_.require_new(layer.name, layer.key);
    calls_->call_in_step(layer, scope_, training());
  }

  void operator()(const Change& change) {
    const Name* name = step_.names.facts(change.variable);
    if (name == nullptr || name->role != Name::Role::weight)
      throw InputError("{}: there is no parameter or buffer '{}' so far; {}", change.value.where, change.variable,
                       step_.names.suggestion(change.variable));
    const Expr variable = step_.names.find(change.variable);
    const OriginScope line(step_.graph, change.value.code);
    const OriginScope origin(step_.graph, Pass::update, change.variable, "assign");
    const Expr value = to_float(compile(change.value, scope_, step_.graph));
    step_.change(variable, with_errors_at(change.value.where, [&] { return broadcast_to(value, variable.shape()); }));
    scope_.define(*name, calls_->weights().read_latest(variable));
  }

  void operator()(const Backward& statement) { minimizer_.backward(statement); }
  void operator()(const Optimize& statement) {
    for (const Weight* weight : minimizer_.optimize(statement, scope_))
      for (const Name& name : weight->names) scope_.define(name, calls_->weights().read_latest(weight->variable));
  }

  void operator()(const Predict&) {
    const Expr x = step_.names.find("x");
    const std::vector<Masked> values =
        calls_->call(spec_.models[0], x ? std::vector{x} : std::vector<Expr>(), "", training());
    const std::vector<std::string> keys = spec_.output_keys();
    for (size_t i = 0; i < values.size(); ++i) {
      step_.define({.text = dotted("y_pred", keys[i]), .role = Name::Role::activation}, values[i].value);
      outputs_.push_back({.key = keys[i], .mask = values[i].mask});
    }
  }

  void operator()(const TotalLoss& total_loss) {
    const Expr total = add_total_loss(total_loss, outputs_, step_);
    const Loss* builtin = spec_.builtin_loss();
    const OriginScope origin(step_.graph, Pass::forward, "loss", builtin ? builtin->type : "mean");
    step_.assign("loss", calls_->weights().with_penalties(total, {""}), "loss", Name::Role::loss);
  }

  void operator()(const Minimize& statement) { minimizer_.minimize(statement, !spec_.all<TotalLoss>().empty()); }

  // As in Keras, each output's own loss is averaged too, without its entry of `loss_weights`.
  void add_means() {
    for (const ModelOutput& output : outputs_) {
      const Expr loss = output.key.empty() ? Expr() : step_.names.find(dotted("loss", output.key));
      if (!loss) continue;
      // In these means Keras's fit() counts a short last batch as much as a whole one.
      const Expr one_batch = constant(step_.graph, 1);
      const auto per_batch = [](const std::vector<Expr>& totals, const Scope&) { return totals[0] / totals[1]; };
      step_.tallies.push_back({{{loss}, {one_batch}}, per_batch, output.key + "_loss", dotted("loss", output.key)});
    }
    if (const Expr y_pred = outputs_.empty() ? step_.names.find("y_pred") : Expr())
      outputs_.push_back({.mask = calls_->with_mask(y_pred).mask, .sample_weight = sample_weight_of(step_, "")});
    add_metrics(spec_.metrics, outputs_, step_);
  }

  // Without data there are no targets, unless they are given, and so nothing after the model's outputs.
  bool lacks_targets() const {
    const auto has_target = [this](const std::string& key) { return step_.names.knows(dotted("y_true", key)); };
    return step_.fields.empty() && !std::ranges::all_of(spec_.output_keys(), has_target);
  }
  bool has_predicted() const { return !outputs_.empty() || step_.names.knows("y_pred"); }

 private:
  bool training() const { return step_.variant.phase == Phase::train; }

  void assign(const Expression& statement, Name name) {
    const OriginScope line(step_.graph, statement.code);
    const OriginScope origin(step_.graph, Pass::forward, name.text.empty() ? "print" : name.text);
    const size_t first_new = step_.graph.size();
    const Expr value = alias_if_older(compile(statement, scope_, step_.graph), first_new);
    name.place = statement.where;
    if (!name.text.empty()) step_.assign(name, value);
  }

  const StepSpec& spec_;
  StepGraph& step_;
  Scope scope_;  // In it a variable is its latest value. To a watch it is the value at the start of the step.
  std::shared_ptr<ModelCalls> calls_;
  Minimizer minimizer_;
  std::vector<ModelOutput> outputs_;
};

// A test step has no `backward` or `minimize` to say what its losses are, so they are those of training, by name.
void add_test_losses(const StepSpec& spec, StepGraph& step) {
  step.means.clear();
  for (const std::string& name : spec.loss_names()) {
    const Expr loss = step.names.find(name);
    if (!loss) throw InputError("test_step: does not assign '{}', which training minimizes", name);
    const OriginScope origin(step.graph, Pass::forward, name, "mean");
    step.means.push_back({name, mean(loss)});
    step.blame_roots.push_back(step.checked.emplace_back(step.means.back().value));
  }
}

// An alias of a value has the gradient too. Returns false if the step has no such value so far.
bool add_alias(const std::string& alias, const std::string& original, StepGraph& step) {
  for (const std::string suffix : {"", ".grad"}) {
    const Name* facts = step.names.facts(original + suffix);
    const Name* taken = step.names.facts(alias + suffix);
    if (facts == nullptr || (taken != nullptr && taken->alias_of.empty())) continue;
    Name name = *facts;
    name.alias_of = std::exchange(name.text, alias + suffix);
    step.names.define_lazily(
        name, [&step, text = name.alias_of] { return step.names.find(text); }, /*listed=*/suffix.empty());
  }
  return step.names.knows(original);
}

void check_new_weights(StepGraph& step) {
  std::unordered_map<const Tensor*, Variables::Role> roles;
  for (const Variables::Variable& variable : step.variables.all()) roles[variable.tensor.get()] = variable.role;
  for (const auto& [variable, value] : step.updates)
    if (roles[variable->op->storage()] == Variables::Role::weight)
      step.blame_roots.push_back(step.checked.emplace_back(value));
}

}  // namespace

void build_step(const StepSpec& spec, StepGraph& step) {
  step.graph.code_lines = spec.code_lines;
  step.hides_temporaries = spec.code_lines || !spec.all<Backward>().empty();
  const bool is_training = step.variant.phase == Phase::train;
  const bool is_test = !is_training && spec.test_statements;
  StepBuilder builder(spec, step);
  builder.declare_variables();
  for (const Statement& statement : is_test ? *spec.test_statements : spec.statements) {
    if (builder.lacks_targets() && builder.has_predicted()) break;
    try {
      std::visit(builder, statement);
    } catch (const InputError& error) {
      if (step.overrides.empty() || step.fields.empty()) throw;  // Without data, this is the config's only check.
      if (!step.deferred_error) step.deferred_error = error;
    }
  }
  if (is_test && !step.deferred_error) add_test_losses(spec, step);
  // Metrics may read aliases, and the aliases that are left may name what metrics assign.
  std::vector<std::pair<std::string, Setting>> left;
  for (const auto& [alias, original] : spec.aliases)
    if (!add_alias(alias, original.text(), step)) left.emplace_back(alias, original);
  if (!builder.lacks_targets()) builder.add_means();
  for (const auto& [alias, original] : left)
    if (!add_alias(alias, original.text(), step) && is_training && step.overrides.empty())
      throw InputError("{}: the step has no '{}'; {}", original.key(), original.text(),
                       step.names.suggestion(original.text()));
  step.finished = true;
  check_new_weights(step);
}

}  // namespace tapdbg
