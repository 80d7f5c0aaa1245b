#include "tapdbg/align/weight_parts.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "tapdbg/align/layouts.h"
#include "tapdbg/graph/op.h"

namespace tapdbg::align {
namespace {

// A product, a convolution or a lookup, as a sum of terms for each unit.
class KernelView {
 public:
  KernelView(const ForwardPass& pass, Expr site, size_t side) : pass_(pass), site_(site), side_(side) {
    const Expr kernel = site->inputs[side];
    // The attributes of a product of matrices are whether each is transposed.
    is_product_ = site->op->family() == Op::Family::matrix_product && site->op->attributes().size() == 2;
    if (is_product_ && side == 0) stride_ = site.shape().back();
    if (site.rank() > 0) units_ = site.shape()[site.rank() - (is_product_ && side == 0 ? 2 : 1)];
    if (!is_product_ && kernel.size() % units_ != 0) units_ = 1;
  }

  int64_t units() const { return units_; }
  int64_t unit_of(int64_t element) const { return element / stride_ % units_; }
  // The kernel's element for each term of a unit.
  std::vector<int64_t> terms_of(int64_t unit) const {
    return is_product_ ? pass_.sources(site_, unit * stride_, side_)
                       : strided_range(unit, site_->inputs[side_].size() / units_, units_);
  }
  // The other input's.
  std::vector<int64_t> met() const { return is_product_ ? pass_.sources(site_, 0, 1 - side_) : Index{0}; }

 private:
  const ForwardPass& pass_;
  Expr site_;
  size_t side_;
  bool is_product_;
  int64_t units_ = 1;
  int64_t stride_ = 1;
};

bool only_adds(const ForwardPass& pass, Expr node) {
  const std::optional<Map> map = node->op->map();
  return map ? map == Map::add || map == Map::subtract : pass.is_pointwise(node) && !pass.only_moves(node);
}

// The first element of a result that an element of an operand is broadcast to.
int64_t first_broadcast(const Shape& from, const Shape& to, int64_t element) {
  const Index index = unravel(element, from);
  const std::vector<int64_t> strides = strides_of(to);
  int64_t found = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) found += index[axis] * strides[to.size() - from.size() + axis];
  return found;
}

}  // namespace

WeightParts::WeightParts(const ForwardPass& pass, std::set<size_t> whole)
    : pass_(pass), whole_(std::move(whole)), facts_(pass.nodes().size()), claimed_(pass.weight_elements()) {
  std::unordered_map<size_t, size_t> by_node;
  for (size_t i = 0; i < pass.weights().size(); ++i) by_node[pass.weights()[i].node->id] = i;
  for (const Expr node : pass.nodes()) {
    if (node.size() == 0) continue;
    if (by_node.contains(node->id)) facts_[pass.position(node)].weights = {by_node[node->id]};
    study(node);
  }
  add_the_rest();
}

void WeightParts::study(Expr node) {
  Facts& own = facts_[pass_.position(node)];
  const std::span<const Expr> inputs = pass_.inputs(node);
  for (const Expr input : inputs) own.depth = std::max(own.depth, depth(input));
  if (std::ranges::all_of(inputs, [this](Expr input) { return facts(input).weights.empty(); })) return;
  if ((own.kernel = kernel_of(node))) {
    ++own.depth;
    return add_kernel(node, *own.kernel);
  }
  if (!pass_.is_pointwise(node)) return;
  const size_t data = std::ranges::find_if(inputs, [this](Expr input) { return is_data(input); }) - inputs.begin();
  for (size_t side = 0; side < inputs.size(); ++side) {
    for (const size_t weight : facts(inputs[side]).weights) {
      if (data == inputs.size() && std::ranges::count(own.weights, weight) == 0) own.weights.push_back(weight);
      if (data < inputs.size() && !pass_.only_moves(node)) add_vector(node, side, data, weight);
    }
  }
}

std::optional<size_t> WeightParts::kernel_of(Expr node) const {
  const auto holds = [&](size_t side) { return !facts(node->inputs[side]).weights.empty(); };
  const auto is_trained = [&](size_t side) { return pass_.weights()[main_weight(node->inputs[side])].trained; };
  if (node->op->family() == Op::Family::lookup) {
    const bool only_reorders = !is_data(node->inputs[1]) && node.size() == node->inputs[0].size();
    return holds(0) && !only_reorders ? std::optional<size_t>(0) : std::nullopt;
  }
  if (node->op->family() != Op::Family::matrix_product || node->inputs.size() < 2) return std::nullopt;
  // A recurrent layer's first state may be a stored tensor too.
  if (holds(1) && (!holds(0) || is_trained(1) || !is_trained(0))) return 1;
  return holds(0) ? std::optional<size_t>(0) : std::nullopt;
}

size_t WeightParts::main_weight(Expr node) const {
  return *std::ranges::max_element(facts(node).weights, {}, [this](size_t weight) {
    return std::pair(pass_.weights()[weight].trained, pass_.weights()[weight].node.size());
  });
}

// Without a weight, it is the main one at each fork.
WeightParts::Traced WeightParts::trace(Expr node, int64_t element, std::optional<size_t> weight) const {
  Traced traced;
  while (!node->inputs.empty()) {
    const std::optional<Map> map = node->op->map();
    const std::span<const Expr> inputs = pass_.inputs(node);
    const std::optional<size_t> wanted = weight || !map ? weight : main_weight(node);
    size_t side = 0;
    std::vector<int64_t> found;
    for (; side < inputs.size(); ++side) {
      const std::vector<size_t>& held = facts(inputs[side]).weights;
      if (wanted ? std::ranges::count(held, *wanted) > 0 : !held.empty()) found = pass_.sources(node, element, side);
      if (!found.empty()) break;
    }
    if (found.empty()) return {};
    traced.rooted = traced.rooted || map == Map::sqrt || map == Map::power;
    traced.negated = traced.negated != (map == Map::negate || (map == Map::subtract && side == 1));
    node = inputs[side];
    element = found[0];
  }
  traced.element = pass_.weights()[facts(node).weights[0]].first + element;
  return traced;
}

Unit WeightParts::unit_of(Expr node, int64_t element) const {
  while (depth(node) > 0) {
    if (const std::optional<size_t> side = facts(node).kernel) {
      const KernelView view(pass_, node, *side);
      const int64_t first_term = view.terms_of(view.unit_of(element))[0];
      const auto unit = units_.find(trace(node->inputs[*side], first_term, {}).element);
      return unit == units_.end() ? Unit() : unit->second;
    }
    // The larger input is the one that is normalized or gated, and the deeper one is a residual block's own.
    std::tuple<int64_t, int> best;
    std::pair<Expr, int64_t> next;
    for (size_t side = 0; side < pass_.inputs(node).size(); ++side) {
      const Expr input = pass_.inputs(node)[side];
      const std::tuple rank(input.size(), depth(input));
      if (depth(input) == 0 || rank <= best) continue;
      const std::vector<int64_t> found = pass_.sources(node, element, side);
      if (found.empty()) continue;
      best = rank;
      next = {input, found[0]};
    }
    if (!next.first) break;
    std::tie(node, element) = next;
  }
  return {};
}

std::vector<Unit> WeightParts::units_of_sample(Expr node) const {
  const int64_t rows = pass_.step().variant.batch_size;
  std::vector<Unit> units;
  if (node.rank() > 0 && node.shape()[0] == rows)
    for (int64_t element = 0; element < node.size() / rows; ++element) units.push_back(unit_of(node, element));
  return units;
}

// Follows a site's result through sums and changes of layout. The columns that first reach the same other node are a
// group. Groups are in the order of their columns.
std::vector<WeightParts::Group> WeightParts::groups(Expr site, size_t weight, int64_t columns,
                                                    const ColumnOf& column_of) const {
  std::unordered_map<size_t, Expr> came_from;
  const auto column_at = [&](Expr node, int64_t element) -> int64_t {
    for (; node != site; node = came_from[node->id]) {
      const std::span<const Expr> inputs = pass_.inputs(node);
      const size_t side = std::ranges::find(inputs, came_from[node->id]) - inputs.begin();
      const std::vector<int64_t> found = pass_.sources(node, element, side);
      if (found.empty()) return -1;
      element = found[0];
    }
    return column_of(element);
  };
  std::vector<Expr> ends(columns);
  std::map<size_t, std::pair<Expr, Expr>> pending;  // Consumers and what they read, by the first's id.
  const auto look_past = [&](Expr node) {
    for (const Expr consumer : pass_.consumers(node)) pending.try_emplace(consumer->id, consumer, node);
  };
  std::set<size_t> cut;  // Nodes that may have lost some columns.
  for (look_past(site); !pending.empty() && std::ranges::count(ends, Expr()) > 0;) {
    const Expr consumer = pending.begin()->second.first;
    const Expr read = pending.extract(pending.begin()).mapped().second;
    if (pass_.only_moves(consumer) || only_adds(pass_, consumer)) {
      came_from[consumer->id] = read;
      if (cut.contains(read->id) || consumer.size() < read.size()) cut.insert(consumer->id);
      look_past(consumer);
    } else if (!cut.contains(read->id) || whole_.contains(weight)) {
      std::ranges::replace(ends, Expr(), consumer);
    } else {
      for (const int64_t column : distinct_results(read.shape(), [&](int64_t at) { return column_at(read, at); }))
        if (column >= 0 && !ends[column]) ends[column] = consumer;
    }
  }
  std::vector<Group> found;
  for (int64_t column = 0; column < columns; ++column) {
    const auto group = std::ranges::find(found, ends[column], &Group::end);
    (group == found.end() ? found.emplace_back(Group{{}, ends[column]}) : *group).columns.push_back(column);
  }
  return found;
}

void WeightParts::add_kernel(Expr site, size_t side) {
  const KernelView view(pass_, site, side);
  const Expr kernel = site->inputs[side];
  const int64_t first = trace(kernel, 0, {}).element;
  if (first < 0 || claimed_[first]) return;
  WeightPart shared{.use = site->op->family() == Op::Family::lookup ? WeightPart::Use::table : WeightPart::Use::kernel,
                    .site = site,
                    .input = site->inputs[1 - side]};
  for (const int64_t element : view.met()) shared.terms.push_back(unit_of(shared.input, element));
  const auto column_of = [&](int64_t element) { return view.unit_of(element); };
  for (const Group& group : groups(site, pass_.weight_holding(first), view.units(), column_of)) {
    WeightPart part = shared;
    part.end = group.end;
    part.units = std::ssize(group.columns);
    for (int64_t unit = 0; unit < part.units; ++unit) {
      const std::vector<int64_t> terms = view.terms_of(group.columns[unit]);
      part.elements.resize(terms.size() * part.units);
      for (size_t term = 0; term < terms.size(); ++term)
        part.elements[term * part.units + unit] = trace(kernel, terms[term], {}).element;
    }
    if (std::ranges::count(part.elements, -1) > 0) continue;
    for (int64_t unit = 0; unit < part.units; ++unit) units_[part.elements[unit]] = {parts_.size(), unit};
    add(std::move(part));
  }
}

void WeightParts::add_vector(Expr site, size_t side, size_t data_side, size_t weight) {
  // Such a buffer is a mask, a table of positions or a first state: part of the computation, and not to be copied.
  if (const Stored& stored = pass_.weights()[weight]; stored.buffer && stored.node.rank() != 1) return;
  const Expr operand = site->inputs[side];
  const Traced first = trace(operand, 0, weight);
  if (first.element < 0 || claimed_[first.element] || operand.rank() > site.rank()) return;
  std::map<int64_t, int64_t> met_at;  // For each element of the weight, one of the site.
  for (int64_t i = 0; i < operand.size(); ++i)
    met_at.try_emplace(trace(operand, i, weight).element, first_broadcast(operand.shape(), site.shape(), i));
  met_at.erase(-1);
  std::vector<int64_t> elements;
  elements.reserve(met_at.size());
  for (const auto& [element, at] : met_at) elements.push_back(element);
  const auto column_of = [&](int64_t at) -> int64_t {
    const int64_t element = trace(operand, pass_.sources(site, at, side)[0], weight).element;
    return element < 0 ? -1 : std::ranges::lower_bound(elements, element) - elements.begin();
  };
  const WeightPart::Use use = use_of_vector(site, side, weight, first);
  for (const Group& group : groups(site, weight, std::ssize(elements), column_of)) {
    WeightPart part{.use = use, .site = site, .input = site->inputs[data_side], .end = group.end};
    for (const int64_t column : group.columns) {
      part.elements.push_back(elements[column]);
      part.terms.push_back(unit_of(part.input, pass_.sources(site, met_at[elements[column]], data_side)[0]));
    }
    add(std::move(part));
  }
}

WeightPart::Use WeightParts::use_of_vector(Expr site, size_t side, size_t weight, const Traced& traced) {
  using Use = WeightPart::Use;
  const Stored& stored = pass_.weights()[weight];
  if (!stored.trained) {
    // Running statistics are kept in twos, the mean first.
    if (stored.changed) return statistics_++ % 2 == 0 ? Use::mean : Use::variance;
    if (traced.rooted) return Use::variance;
    if (traced.negated != (site->op->map() == Map::subtract && side == 1)) return Use::mean;
  }
  return only_adds(pass_, site) ? Use::offset : Use::scale;
}

void WeightParts::add(WeightPart part) {
  for (const int64_t element : part.elements) claimed_[element] = true;
  part.weight = pass_.weight_holding(part.elements[0]);
  parts_.push_back(std::move(part));
}

void WeightParts::add_the_rest() {
  for (const Stored& weight : pass_.weights()) {
    WeightPart part;
    for (int64_t element = weight.first; element < weight.first + weight.node.size(); ++element)
      if (weight.trained && !claimed_[element]) part.elements.push_back(element);
    if (!part.elements.empty()) add(std::move(part));
  }
}

}  // namespace tapdbg::align
