#include "tapdbg/rows/default_watches.h"

#include <algorithm>

#include "tapdbg/graph/op.h"
#include "tapdbg/watch/query.h"

namespace tapdbg {
namespace {

// y_true, or each y_true.KEY.
std::vector<std::string> names_of_kind(const StepGraph& step, const std::string& stem) {
  if (step.names.knows(stem)) return {stem};
  std::vector<std::string> names = matching_names(step.names, stem + ".*");
  std::erase(names, stem + ".grad");
  return names;
}

// The way from a script's batch to its loss.
class LossPath {
 public:
  LossPath(StepGraph& step, SampleOrder& order, Expr loss) : step_(step), order_(order), nodes_(loss->id + 1) {
    note_names();
    nodes_.back().in_loss = true;
    for (size_t id = nodes_.size(); id-- > 0;) {
      const Facts own = nodes_[id];
      if (!own.in_loss) continue;
      const bool is_product = nodes_[id].is_product = multiplies_by_weights(step.graph[id]);
      for (const Expr input : step.graph[id]->inputs) {
        nodes_[input->id].in_loss = true;
        nodes_[input->id].precedes_product |= is_product || own.precedes_product;
      }
    }
  }

  // What the last layers give. A product with weights is a layer even if it is no module, and a loss is none even if
  // it is one.
  std::vector<NamedExpr> outputs() {
    const std::vector<Expr> late = late_fields();
    std::vector<NamedExpr> found;
    for (size_t id = nodes_.size(); id-- > 0;) {
      const Expr node = step_.graph[id];
      const Facts own = nodes_[id];
      if (!own.in_loss) continue;
      const bool is_last = !own.precedes_layer && (own.is_product || (own.is_module && !depends_on(node, late)));
      const Expr named = own.name.empty() ? own.named_result : node;
      if (is_last && named) found.insert(found.begin(), {nodes_[named->id].name, named});
      const bool is_alone =
          std::ranges::count_if(node->inputs, [this](Expr a) { return order_.is_from_batch(a); }) == 1;
      for (const Expr input : node->inputs) {
        nodes_[input->id].precedes_layer |= is_last || own.precedes_layer;
        if (named && is_alone && input.size() == node.size()) nodes_[input->id].named_result = named;
      }
    }
    return found;
  }

 private:
  struct Facts {
    std::string name;  // Only if it has samples.
    bool is_module = false;
    bool is_product = false;
    bool in_loss = false;
    bool precedes_product = false;
    bool precedes_layer = false;
    Expr named_result;  // The next value with a name that is made of it alone, as by a bias or a reshape.
  };

  void note_names() {
    for (const Name& name : step_.names.names()) {
      const bool is_module = name.role == Name::Role::activation;
      if (name.role == Name::Role::weight) weights_.push_back(step_.names.find(name.text));
      if (!name.alias_of.empty() || (!is_module && name.role != Name::Role::value)) continue;
      const Expr node = find_if_possible(step_.names, name.text);
      if (node && node->id < nodes_.size() && order_.has_samples(node) && !nodes_[node->id].is_module)
        nodes_[node->id] = {name.text, is_module};
    }
  }

  bool multiplies_by_weights(Expr node) {
    const auto is_weight = [this](Expr input) { return !order_.is_from_batch(input) && depends_on(input, weights_); };
    return node->op->family() == Op::Family::matrix_product && order_.has_samples(node) &&
           std::ranges::any_of(node->inputs, is_weight);
  }

  // Those that join in after all products, if there are any.
  std::vector<Expr> late_fields() const {
    std::vector<Expr> late;
    for (const NamedExpr& field : step_.fields)
      if (field.value->id < nodes_.size() && !nodes_[field.value->id].precedes_product) late.push_back(field.value);
    return late.size() < step_.fields.size() ? late : std::vector<Expr>();
  }

  StepGraph& step_;
  SampleOrder& order_;
  std::vector<Facts> nodes_;  // By id, up to the loss.
  std::vector<Expr> weights_;
};

}  // namespace

std::vector<std::string> default_row_watches(StepGraph& step, SampleOrder& order) {
  std::vector<std::string> names = names_of_kind(step, "y_true");
  std::vector<std::string> predictions = names_of_kind(step, "y_pred");
  if (predictions.empty() && !step.means.empty()) {
    const Expr loss = step.means[0].value;
    const std::vector<NamedExpr> outputs = LossPath(step, order, loss).outputs();
    for (const NamedExpr& output : outputs) predictions.push_back(output.name);
    // Targets are the inputs that only the loss reads.
    const bool finds_targets = names.empty() && !outputs.empty();
    for (const NamedExpr& field : step.fields) {
      const auto reads_it = [&](const NamedExpr& output) { return depends_on(output.value, {&field.value, 1}); };
      if (finds_targets && depends_on(loss, {&field.value, 1}) && std::ranges::none_of(outputs, reads_it))
        names.push_back(field.name);
    }
  }
  names.insert(names.end(), predictions.begin(), predictions.end());
  for (const Name& name : step.names.names())
    if (name.role == Name::Role::loss && name.alias_of.empty() && name.text.ends_with(".per_sample"))
      names.push_back(name.text);
  return names;
}

}  // namespace tapdbg
