#include "tapdbg/nn/step_graph.h"

#include <algorithm>

#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/call.h"
#include "tapdbg/nn/functions.h"

namespace tapdbg {
namespace {

// A prediction has its target's columns, or a score for each class. A lone score for two classes is the second's.
void label_prediction(Name& name, Expr value, const Scope& names) {
  constexpr std::string_view kStem = "y_pred";
  const Name* target = name.text.starts_with(kStem) ? names.facts("y_true" + name.text.substr(kStem.size())) : nullptr;
  if (target == nullptr || value.rank() == 0) return;
  name.classes = target->classes;
  name.columns = target->classes ? target->classes : target->columns;
  if (name.classes && name.classes->size() == 2 && value.rank() > 1 && value.shape().back() == 1)
    name.columns = std::make_shared<const std::vector<std::string>>(1, name.classes->back());
}

}  // namespace

StepGraph::StepGraph(Variables& shared, StepVariant kind, uint64_t run_seed, std::shared_ptr<Tensor> draw_counter)
    : variables(shared),
      variant(kind),
      seed(run_seed),
      graph(seed, std::move(draw_counter)),
      names(&network_functions()) {
  names.define_function(
      "print", {{"a", "message"}, [this](const Call& call) {
                  return prints
                      .emplace_back(NamedExpr{call.has("message") ? call.text("message") : "print", call.tensor("a")})
                      .value;
                }});
}

Expr StepGraph::define(Name name, Expr value) {
  if (const auto given = overrides.find(name.text); given != overrides.end()) value = constant(graph, given->second);
  using Role = Name::Role;
  const bool of_variable =
      name.role == Role::weight || name.role == Role::gradient || name.role == Role::update || name.role == Role::slot;
  if (!name.batch_axis && !of_variable && value.rank() > 0 && value.shape()[0] == variant.batch_size)
    name.batch_axis = 0;
  if (!name.code) name.code = graph.origin().code;
  label_prediction(name, value, names);
  if (hides_temporaries && name.text.substr(name.text.rfind('.') + 1).starts_with('_')) {
    names.define_lazily(
        name, [value] { return value; }, /*listed=*/false);
  } else {
    names.define(name, value);
  }
  return value;
}

Expr StepGraph::assign(const Name& name, Expr value) {
  require_new(name.text, name.place);
  return define(name, value);
}

void StepGraph::require_new(const std::string& name, const std::string& where) const {
  // The only input is x too, and the only target y_true, unless the user has another use for those.
  if (const Name* known = names.facts(name); known && (known->alias_of.empty() || known->role != Name::Role::input))
    throw InputError("{}: the name '{}' is taken, and a name is assigned once; choose another", where, name);
}

Expr StepGraph::variable(const Variables::Declaration& declaration) {
  const std::shared_ptr<Tensor> tensor = variables.declare(declaration).tensor;
  Expr& node = variable_nodes_[declaration.name];
  if (!node) {
    const OriginScope origin(graph, declaration.role == Variables::Role::state ? Pass::update : Pass::forward,
                             declaration.name, "variable");
    node = input(graph, tensor, declaration.shape, declaration.dtype);
  }
  return node;
}

std::optional<size_t> StepGraph::field_of(Expr node) const {
  const auto found = std::ranges::find(fields, node, &NamedExpr::value);
  return found == fields.end() ? std::nullopt : std::optional<size_t>(found - fields.begin());
}

Expr StepGraph::latest(Expr variable) const {
  const auto update = update_by_node_.find(variable->id);
  return update == update_by_node_.end() ? variable : updates[update->second].value;
}

void StepGraph::change(Expr variable, Expr value) {
  if (variant.phase != Phase::train || finished) return;
  const auto [entry, is_new] = update_by_node_.try_emplace(variable->id, updates.size());
  if (is_new) updates.push_back({variable, {}});
  // A later loss is differentiated at the new value, not through the update that made it.
  updates[entry->second].value = stop_gradient(value);
}

}  // namespace tapdbg
