#include "tapdbg/watch/blame.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "tapdbg/graph/op.h"
#include "tapdbg/graph/time_steps.h"
#include "tapdbg/graph/transposes.h"
#include "tapdbg/watch/sample_finder.h"

namespace tapdbg {
namespace {

using ElementSet = std::unordered_set<Element, Element::Hash>;

// The size of the number whose square overflowed; 0 for any other element.
double overflowed_root(const Inspection& inspection, Element element) {
  const Expr node = element.node;
  if (node->op->map() != Map::square) return 0;
  const double root = inspection.value({node->inputs[0], element.position});
  return std::isfinite(root) ? std::abs(root) : 0;
}

// The first one that is not `excused`. But an outlier drags a mean so far that every term of the variance overflows,
// so of those, the largest.
std::optional<Element> nonfinite_source(const Inspection& inspection, Element element, const ElementSet& excused) {
  std::optional<Element> found;
  for (size_t i = 0; i < element.node->inputs.size() && !found; ++i) {
    for (const int64_t position : inspection.sources(element, i)) {
      const Element source{element.node->inputs[i], position};
      if (std::isfinite(inspection.value(source)) || excused.contains(source)) continue;
      if (!found || overflowed_root(inspection, source) > overflowed_root(inspection, *found)) found = source;
      if (overflowed_root(inspection, source) == 0) return source;
    }
  }
  return found;
}

// From a value that is not finite, back to the one that began it. An infinity that was written as a constant, as in a
// mask, is excused, and so are the infinities that come of nothing else; the first NaN that is made of them is not.
// Only if there is nothing else to blame does the trail end at such a constant.
std::vector<Element> trail_from(const Inspection& inspection, Element element) {
  ElementSet excused;
  std::vector<Element> to_constant;
  for (std::vector<Element> trail{element}; !trail.empty();) {
    const Element last = trail.back();
    if (const auto source = nonfinite_source(inspection, last, excused)) {
      trail.push_back(*source);
      continue;
    }
    const bool is_written = last.node->inputs.empty() && last.node->op->is_constant();
    if (std::isnan(inspection.value(last)) || !(is_written || nonfinite_source(inspection, last, {}))) return trail;
    if (to_constant.empty()) to_constant = trail;
    excused.insert(last);
    trail.pop_back();
  }
  return to_constant;
}

// Whether a `where` of the user's threw away something that came of `origin`.
bool was_discarded(const Inspection& inspection, Element origin) {
  for (const Expr node : inspection.nodes()) {
    if (node->origin->op != "where" || node->origin->pass != Pass::forward || node->op->map() != Map::select) continue;
    for (int64_t position = 0; position < node.size(); ++position) {
      const Expr unchosen = node->inputs[inspection.sources({node, position}, 1).empty() ? 1 : 2];
      const Element lost{unchosen, broadcast_source(unchosen.shape(), node.shape(), position)};
      if (!std::isfinite(inspection.value(lost)) && trail_from(inspection, lost).back() == origin) return true;
    }
  }
  return false;
}

// The culprit comes last, after the elements that it spoiled.
std::vector<Element> trail_to_culprit(const Inspection& inspection) {
  for (const Expr root : inspection.step().blame_roots) {
    const std::span<const float> values = inspection.values(root).floats();
    const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
    if (bad == values.end()) continue;
    std::vector<Element> trail = trail_from(inspection, {root, bad - values.begin()});
    // The forward pass was right to drop such a value. The fault is the gradient that brought it back.
    const auto gradient =
        std::find_if(trail.rbegin(), trail.rend(), [](Element e) { return e.node->origin->pass == Pass::backward; });
    if (gradient != trail.rend() && was_discarded(inspection, trail.back())) trail.erase(gradient.base(), trail.end());
    return trail;
  }
  throw EnvironmentError("a step was not finite, but is when it runs again; is a host function not pure?");
}

// One value for each operand. Where an operand gives many, as to a sum, it is the largest.
std::vector<float> operands_of(const Inspection& inspection, Element element) {
  const Expr forward = element.node->differentiated;
  if (forward && forward.shape() == element.node.shape() && forward->op->map()) element.node = forward;
  std::vector<float> operands;
  for (size_t i = 0; i < element.node->inputs.size(); ++i) {
    std::optional<double> largest;
    for (const int64_t position : inspection.sources(element, i)) {
      const double value = inspection.value({element.node->inputs[i], position});
      if (!largest || std::abs(value) > std::abs(*largest)) largest = value;
    }
    if (largest) operands.push_back(static_cast<float>(*largest));
  }
  return operands;
}

// The culprit's index. If its channels are stored last but shown first, that is its index in the transpose after it.
Index index_as_shown(const std::vector<Element>& trail) {
  const Element culprit = trail.back();
  for (auto element = trail.rbegin() + 1; element != trail.rend(); ++element) {
    const auto [node, position] = *element;
    if (Layout::of_deferred(node)) return unravel(position, node.shape());
    if (node.shape() != culprit.node.shape() || position != culprit.position) break;
  }
  return unravel(culprit.position, culprit.node.shape());
}

// The first time step of the culprit's own layer that it spoiled.
std::optional<int64_t> time_step_of(const StepGraph& step, const std::vector<Element>& trail) {
  std::unordered_map<size_t, int64_t> times;
  for (const Name& name : step.names.names()) {
    if (name.role != Name::Role::internal) continue;
    const std::span<const Expr> steps = steps_of(step.names.find(name.text));
    for (int64_t time = 0; time < std::ssize(steps); ++time) times[steps[time]->id] = time;
  }
  const std::string& layer = trail.back().node->origin->name;
  for (auto element = trail.rbegin(); element != trail.rend() && element->node->origin->name == layer; ++element)
    if (const auto time = times.find(element->node->id); time != times.end()) return time->second;
  return std::nullopt;
}

}  // namespace

NonFinite blame(Trainer& trainer, int64_t validation_batch) {
  const int64_t number = trainer.steps_done() + (validation_batch > 0 ? 0 : 1);
  std::unique_ptr<StepGraph> step = trainer.build(validation_batch > 0 ? trainer.variant_of_validation(validation_batch)
                                                                       : trainer.variant_of_step(number));
  const std::vector<Expr> blame_roots = step->blame_roots;
  const Inspection inspection(trainer, std::move(step), blame_roots, validation_batch);
  const std::vector<Element> trail = trail_to_culprit(inspection);
  const Element culprit = trail.back();
  const Origin& origin = *culprit.node->origin;
  NonFinite found{
      .moment = {inspection.step().variant.phase, trainer.calendar().epoch_of(number), number, validation_batch},
      .pass = origin.pass,
      .name = origin.name,
      .op = origin.op.empty() ? "constant" : origin.op,
      .value = static_cast<float>(inspection.value(culprit)),
      .index = index_as_shown(trail),
      .inputs = operands_of(inspection, culprit),
      .excerpt = origin.excerpt,
      .code = origin.code};
  if (origin.pass == Pass::update) return found;
  if (origin.pass == Pass::forward) found.time = time_step_of(inspection.step(), trail);
  SampleFinder samples(inspection);
  // A constant has no sample, but the place where it came into the batch has.
  const bool is_written = culprit.node->inputs.empty() && culprit.node->op->is_constant();
  for (auto element = trail.rbegin(); element != trail.rend() && !found.row; ++element) {
    if (const auto row = samples.row_of(*element)) std::tie(found.row, found.source) = *row;
    if (!is_written) break;
  }
  return found;
}

}  // namespace tapdbg
