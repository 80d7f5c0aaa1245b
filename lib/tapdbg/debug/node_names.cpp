#include "tapdbg/debug/node_names.h"

#include <utility>

#include "tapdbg/graph/op.h"
#include "tapdbg/graph/time_steps.h"
#include "tapdbg/graph/views.h"
#include "tapdbg/watch/query.h"

namespace tapdbg {
namespace {

// The gradient of a series is the stack of its steps' gradients.
std::vector<Expr> stacked_in(Expr stack, size_t count) {
  std::vector<Expr> steps = count == 1 ? std::vector{stack} : without_views(stack)->inputs;
  for (Expr& step : steps) step = without_views(step);
  return steps.size() == count ? steps : std::vector<Expr>();
}

}  // namespace

// A node with several names goes by the one that it was made for, or else by its first.
NodeNames::NodeNames(const StepGraph& step) {
  for (const Name& name : step.names.names()) {
    const Expr node = find_if_possible(step.names, name.text);
    if (!node) continue;
    if (!has(node) || name.text == node->origin->name) entries_[node->id] = {name.text};
    if (name.role == Name::Role::gradient) {
      if (const size_t count = steps_of(step.names.find(name.of)).size(); count > 0)
        add_series(name.text, node, stacked_in(node, count));
    } else if (const std::span<const Expr> steps = steps_of(node); !steps.empty()) {
      add_series(name.text, node, {steps.begin(), steps.end()});
    }
  }
}

void NodeNames::add_series(const std::string& name, Expr series, std::vector<Expr> steps) {
  if (steps.empty() || steps[0].rank() != 2) return;
  for (int64_t time = 0; time < std::ssize(steps); ++time)
    if (!steps[time]->inputs.empty()) entries_.try_emplace(steps[time]->id, Entry{name, series, time});
  steps_[series->id] = std::move(steps);
}

std::optional<std::string> NodeNames::name_of(Expr node) const {
  return has(node) ? std::optional(entries_.at(node->id).name) : std::nullopt;
}

Index NodeNames::index_of(Element element) const {
  const auto [node, position] = element;
  const auto entry = entries_.find(node->id);
  if (entry == entries_.end() || !entry->second.series) return unravel(position, node.shape());
  const Expr series = entry->second.series;
  const int64_t units = node.shape()[1];
  const int64_t length = series.size() / node.size();
  return unravel((position / units * length + entry->second.time) * units + position % units, series.shape());
}

Element NodeNames::in_its_step(Element element) const {
  const auto series = steps_.find(element.node->id);
  if (series == steps_.end()) return element;
  const std::vector<Expr>& steps = series->second;
  const int64_t units = steps[0].shape()[1];
  const int64_t row = element.position / units;
  return {steps[row % std::ssize(steps)], row / std::ssize(steps) * units + element.position % units};
}

}  // namespace tapdbg
