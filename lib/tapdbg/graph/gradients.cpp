#include "tapdbg/graph/gradients.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <queue>
#include <utility>

#include "tapdbg/graph/alias.h"
#include "tapdbg/graph/arrays.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/graph/slice_range.h"
#include "tapdbg/graph/split.h"
#include "tapdbg/graph/time_steps.h"

namespace tapdbg {
namespace {

// Whether `read` is `a`, or an alias of it.
bool stands_for(Expr read, Expr a) {
  while (read && read != a) read = original_of(read);
  return read == a;
}

// How many of the first uses are slices along one axis that do not overlap, and are worth joining. Otherwise 1.
template <typename Use>
size_t count_slices_to_join(std::span<const Use> uses) {
  constexpr size_t kManySlices = 16;
  int64_t left_out = 0;
  std::map<int64_t, int64_t> ends;  // By start.
  for (const Use& use : uses) {
    const std::optional<SliceRange> range = range_of_slice(use.consumer);
    if (!range || range->axis != range_of_slice(uses[0].consumer)->axis) break;
    const auto after = ends.lower_bound(range->start + range->count);
    if (after != ends.begin() && std::prev(after)->second > range->start) break;
    if (ends.empty()) left_out = use.consumer->inputs[0].shape()[range->axis];
    left_out -= range->count;
    ends[range->start] = range->start + range->count;
  }
  const bool are_all_parts = !ends.empty() && left_out == 0 && uses[0].consumer->sums_by_axis;
  return ends.size() >= kManySlices || are_all_parts ? ends.size() : 1;
}

// Each slice's gradient has the size of the whole, so the sum of many would take quadratic time. Joining them gives the
// same bits, once a zero has been added to each as the others' would be: that turns -0 into 0. Values
// that sum by axis have never had that zero.
template <typename Use, typename GradientOf>
Expr sum_of_slices(std::span<const Use> uses, const GradientOf& gradient_of) {
  std::vector<std::pair<int64_t, Expr>> parts;
  for (const Use& use : uses) {
    const OriginScope scope(use.consumer);
    const Expr part = gradient_of(use);
    parts.emplace_back(range_of_slice(use.consumer)->start, use.consumer->sums_by_axis ? part : part + 0);
  }
  const Expr slice = uses[0].consumer;
  return among_zeros(slice->inputs[0].shape(), range_of_slice(slice)->axis, std::move(parts));
}

}  // namespace

Gradients::Gradients(Expr result, Expr seed) : result_(result) {
  Graph& graph = result.graph();
  const OriginScope scope(result);
  if (!seed) seed = full(graph, result.shape(), 1);
  for (Expr each = result; each; each = original_of(each)) {
    entries_[each->id] = {.gradient = seed, .queued = true};
    result = each;
  }
  // Latest first, which fixes the order of every node's uses.
  std::priority_queue<size_t> pending;
  pending.push(result->id);
  while (!pending.empty()) {
    const Expr node = graph[pending.top()];
    pending.pop();
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      Expr input = node->inputs[i];
      if (input.dtype() != DType::float32 || !node->op->passes_gradient(i)) continue;
      for (; original_of(input); input = original_of(input)) entries_[input->id].uses.push_back({node, i});
      std::vector<Use>& uses = entries_[input->id].uses;
      if (uses.empty()) pending.push(input->id);
      uses.push_back({node, i});
    }
  }
}

bool Gradients::reaches(Expr a) const {
  if (std::ranges::any_of(steps_of(a), [this](Expr step) { return reaches(step); })) return true;
  return entries_.contains(a->id) ||
         std::ranges::any_of(a.graph().logits_shortcuts, [&](const LogitsShortcut& shortcut) {
           return stands_for(shortcut.probabilities, a) && entries_.contains(shortcut.result->id);
         });
}

std::vector<Expr> Gradients::consumers(Expr a) const {
  if (!entries_.contains(a->id)) return {};
  const std::vector<Use>& uses = entries_.at(a->id).uses;
  std::vector<Expr> nodes(uses.size());
  std::ranges::transform(uses, nodes.begin(), &Use::consumer);
  return nodes;
}

void Gradients::prepare(std::span<const Expr> wanted) {
  std::vector<Expr> needed;
  const auto need = [&](Expr node) {
    const auto entry = entries_.find(node->id);
    if (entry != entries_.end() && !std::exchange(entry->second.queued, true)) needed.push_back(node);
  };
  std::ranges::for_each(wanted, need);
  for (size_t done = 0; done < needed.size();)
    for (const Use& use : entries_.at(needed[done++]->id).uses) need(use.consumer);
  for (const Expr node : needed) entries_.at(node->id).queued = false;  // A rule below may throw.
  std::ranges::sort(needed, [](Expr a, Expr b) { return a->id > b->id; });
  for (const Expr node : needed) {
    Entry& entry = entries_.at(node->id);
    entry.gradient = is_split(node) ? joined(node, entry.uses) : summed(entry.uses);
    entry.queued = true;
  }
}

Expr Gradients::summed(std::span<const Use> uses) const {
  std::vector<Expr> products;
  std::vector<Expr> their_gradients;
  for (size_t i = uses.size(); i-- > 0;) {
    const Use& use = uses[i];
    if (!takes_reused_matrix(use.consumer, use.input)) continue;
    products.push_back(use.consumer);
    their_gradients.push_back(entries_.at(use.consumer->id).gradient);
  }
  Expr total = products.empty() ? Expr() : reused_matrix_gradient(products, their_gradients);
  const auto gradient_of = [this](const Use& use) { return entries_.at(use.consumer->id).gradient; };
  for (size_t count = 0; !uses.empty(); uses = uses.subspan(count)) {
    const auto [consumer, input] = uses[0];
    count = count_slices_to_join(uses);
    if (takes_reused_matrix(consumer, input)) continue;
    const OriginScope scope(consumer);
    const Expr part = count > 1 ? sum_of_slices(uses.first(count), gradient_of)
                                : consumer->op->gradient(consumer, gradient_of(uses[0]), input);
    total = total ? total + part : part;
  }
  return total;
}

Expr Gradients::joined(Expr split, std::span<const Use> uses) const {
  const OriginScope scope(split);
  std::vector<SliceGradient> parts;
  for (const Use& use : uses) parts.push_back({use.consumer, entries_.at(use.consumer->id).gradient});
  return join_gradients(split, parts);
}

Expr Gradients::of(Expr a) {
  if (const std::span<const Expr> steps = steps_of(a); !steps.empty()) {
    prepare(steps);
    std::vector<Expr> each(steps.size());
    std::ranges::transform(steps, each.begin(), [this](Expr step) { return of(step); });
    return reshape(stack(each, 1), a.shape());
  }
  prepare({&a, 1});
  Expr total = entries_.contains(a->id) ? entries_.at(a->id).gradient : Expr();
  for (const LogitsShortcut& shortcut : a.graph().logits_shortcuts) {
    if (!stands_for(shortcut.probabilities, a) || !entries_.contains(shortcut.result->id)) continue;
    Gradients aside(shortcut.from_probabilities, of(shortcut.result));
    total = total ? total + aside.of(a) : aside.of(a);
  }
  return total ? total : full(a.graph(), a.shape(), 0);
}

}  // namespace tapdbg
