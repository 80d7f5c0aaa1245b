#include "tapdbg/align/value_pairs.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace tapdbg::align {
namespace {

constexpr double kUnrelated = 0.5;  // Past this, a distance is chance.

auto sort_key(const Moments& moments) { return std::pair(moments.count, moments.square); }

// For each node, the greatest of the marks of the nodes that it is computed from, itself among them.
std::vector<size_t> passed_down(const ForwardPass& pass, std::vector<size_t> marks) {
  for (size_t i = 0; i < marks.size(); ++i)
    for (const Expr input : pass.inputs(pass.nodes()[i])) marks[i] = std::max(marks[i], marks[pass.position(input)]);
  return marks;
}

struct Candidate {
  size_t node = kNone;
  Layout layout;
  double apart = 1;
};

class ValueMatcher {
 public:
  ValueMatcher(const WeightParts& a, const WeightParts& b, const WeightPairs& weights, const Feeds& feeds)
      : parts_{&a, &b}, weights_(weights), a_(a.pass()), b_(b.pass()), prints_{Fingerprints(a_), Fingerprints(b_)} {
    std::array<std::vector<size_t>, 2> marks{std::vector<size_t>(a_.nodes().size()),
                                             std::vector<size_t>(b_.nodes().size())};
    // Other padding or strides give a convolution's result another size.
    const auto is_resized = [&](size_t i) {
      const size_t j = std::ranges::find(weights.kernels(), i) - weights.kernels().begin();
      return i != kNone && j < b.size() && a[i].site.rank() > 2 && a[i].site.rank() == b[j].site.rank() &&
             a[i].site.shape().back() == b[j].site.shape().back() && a[i].site.size() != b[j].site.size();
    };
    std::vector<size_t> latest(a_.nodes().size());
    for (size_t i = 0; i < a.size(); ++i)
      if (a[i].site && weights.principals(0)[i] == i && a_.weights()[a[i].weight].trained)
        latest[a_.position(a[i].site)] = i + 1;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t i = weights.partners()[j];
      if (i == kNone || !a[i].site || !b[j].site) continue;
      if (is_resized(a[i].has_units() ? i : a[i].after())) resized_stages_.insert(i + 1);
      for (size_t* mark : {&marks[0][a_.position(a[i].site)], &marks[1][b_.position(b[j].site)]})
        *mark = std::max(*mark, i + 1);
    }
    stages_ = {passed_down(a_, marks[0]), passed_down(b_, marks[1])};
    latest_ = passed_down(a_, latest);
    std::vector<size_t> fed(b_.nodes().size());
    for (const Feed& feed : feeds.all) fed[feed.nodes[1]] = 1;
    fed_ = passed_down(b_, fed);
  }

  std::vector<ValuePair> pair(const Pinned& pinned) {
    std::vector<Candidate> found;
    for (const auto& [name, node] : a_.named()) found.push_back(counterpart(node, pinned_node(pinned, name.text)));
    std::vector<ValuePair> losses;
    nearest_.assign(a_.nodes().size(), 1);
    nearest_loss_ = nearest_;
    for (size_t i = 0; i < std::min(a_.losses().size(), b_.losses().size()); ++i) {
      const Expr in_a = a_.losses()[i].value;
      const Expr in_b = b_.losses()[i].value;
      nearest_loss_[a_.position(in_a)] = distance(a_.value(in_a), b_.value(in_b), {});
      losses.push_back(paired(a_.losses()[i].name, in_a, {b_.position(in_b)}));
    }
    note_agreements(found);

    std::vector<ValuePair> pairs;
    for (size_t i = 0; i < found.size(); ++i) {
      const auto& [name, node] = a_.named()[i];
      if (found[i].node != kNone && std::ranges::count(losses, name.text, &ValuePair::name) == 0 &&
          (found[i].apart <= kSame || pinned_node(pinned, name.text) || matters(name, node, found[i])))
        pairs.push_back(paired(name.text, node, found[i]));
    }
    pairs.insert(pairs.end(), losses.begin(), losses.end());
    std::ranges::stable_sort(pairs, {}, [](const ValuePair& each) { return each.nodes[0]; });
    return pairs;
  }

 private:
  Expr pinned_node(const Pinned& pinned, const std::string& name) const {
    const std::optional<std::string> other = pinned(name);
    const auto found = std::ranges::find_if(b_.named(), [&](const auto& each) { return each.first.text == other; });
    return found == b_.named().end() ? Expr() : found->second;
  }

  bool is_shared(size_t side, size_t node) const { return prints_.at(1 - side).has(prints_.at(side)[node]); }

  Candidate in_best_layout(Expr node, size_t other) const {
    Candidate best{other};
    const Expr in_b = b_.nodes()[other];
    if (in_b.size() != node.size()) return best;
    std::vector<Layout> layouts = layouts_between(in_b.shape(), node.shape());
    if (node.rank() == 2 && node.shape() == in_b.shape()) {
      const auto order = weights_.match_terms(parts_[0]->units_of_sample(node), parts_[1]->units_of_sample(in_b));
      if (order && !std::ranges::is_sorted(*order)) {
        std::vector<int64_t>& inverse = layouts.insert(layouts.begin(), {{}, *order})->order;
        for (int64_t i = 0; i < std::ssize(*order); ++i) inverse[(*order)[i]] = i;
      }
    }
    for (Layout& layout : layouts) {
      const double apart = std::min(kUnrelated, distance(a_.value(node), b_.value(in_b), layout));
      if (apart < best.apart) best = {other, std::move(layout), apart};
    }
    return best;
  }

  // The node with the same values. Else the nearest result after the same weights, best one that A has nowhere.
  Candidate counterpart(Expr node, Expr pinned) const {
    if (pinned) return in_best_layout(node, b_.position(pinned));
    enum class Fit : uint8_t { same, nearly_same, unshared, shared, other_size, none };
    const size_t own = a_.position(node);
    Candidate best;
    std::tuple best_rank(Fit::none, false, 0.0, false, int64_t{0});
    for (size_t j = 0; j < b_.nodes().size(); ++j) {
      const Expr other = b_.nodes()[j];
      const bool alike = prints_[0][own].match(prints_[1][j]);
      if (other.dtype() != DType::float32 || fed_[j] == 0 || (!alike && stages_[0][own] != stages_[1][j])) continue;
      Candidate candidate = in_best_layout(node, j);
      Fit fit = is_shared(1, j) ? Fit::shared : Fit::unshared;
      if (other.size() != node.size()) fit = fit == Fit::unshared ? Fit::other_size : Fit::none;
      if (other.size() == node.size() && resized_stages_.contains(stages_[0][own])) fit = Fit::none;
      if (candidate.apart <= kSame) fit = alike ? Fit::same : Fit::nearly_same;
      const bool is_unfinished =
          fit > Fit::nearly_same && !b_.consumers(other).empty() &&
          std::ranges::all_of(b_.consumers(other), [&](Expr next) { return next->origin == other->origin; });
      // Of the same values the last are taken, since a bound that does not act on this batch may on another.
      const int64_t order = fit <= Fit::nearly_same ? -static_cast<int64_t>(j) : static_cast<int64_t>(j);
      const std::tuple rank(fit, is_unfinished, candidate.apart, fit <= Fit::shared && b_.only_moves(other), order);
      if (fit == Fit::none || rank >= best_rank) continue;
      best = std::move(candidate);
      best_rank = rank;
    }
    return best;
  }

  // Finds for each node how closely the best of the later values and losses agrees.
  void note_agreements(const std::vector<Candidate>& found) {
    leads_to_loss_.resize(a_.nodes().size());
    for (const NamedExpr& loss : a_.losses()) leads_to_loss_[a_.position(loss.value)] = true;
    for (size_t i = 0; i < found.size(); ++i) {
      const Expr node = a_.named()[i].second;
      if (node.size() == 1) continue;
      nearest_[a_.position(node)] = found[i].apart;
      if (found[i].apart <= kSame) agreeing_stages_.insert(stages_[0][a_.position(node)]);
    }
    for (size_t i = a_.nodes().size(); i-- > 0;) {
      for (const Expr consumer : a_.consumers(a_.nodes()[i])) {
        const size_t later = a_.position(consumer);
        nearest_[i] = std::min(nearest_[i], nearest_[later]);
        nearest_loss_[i] = std::min(nearest_loss_[i], nearest_loss_[later]);
        leads_to_loss_[i] = leads_to_loss_[i] || leads_to_loss_[later];
      }
    }
  }

  // Whether a value that differs from its counterpart is a difference between the programs.
  bool matters(const Name& name, Expr node, const Candidate& found) const {
    const size_t own = a_.position(node);
    if (!leads_to_loss_[own] || latest_[own] > stages_[0][own]) return false;  // The second: a layer that B lacks.
    // What lies within a layer, or ahead of the first, need not have a counterpart.
    if (name.role != Name::Role::activation &&
        (b_.nodes()[found.node].size() != node.size() || is_shared(1, found.node) || parts_[0]->depth(node) == 0))
      return false;
    // Nor need B gather what it computes in pieces, such as time steps.
    const Expr other = b_.nodes()[found.node];
    const bool b_gathers = other.size() == node.size() && b_.only_moves(other) && !is_shared(1, found.node);
    if (a_.only_moves(node) && !is_shared(0, own) && parting(0, own) == own && !b_gathers) return false;
    const double agreed = kSame * found.apart;
    if (nearest_[own] <= agreed) return false;
    // A loss hardly feels some changes, so it speaks only for what lies between it and an output that agrees.
    const size_t stage = stages_[0][own];
    const auto is_beside = [&](const NamedExpr& loss) { return stages_[0][a_.position(loss.value)] == stage; };
    return !(nearest_loss_[own] <= agreed / 30 && agreeing_stages_.contains(stage) &&
             std::ranges::any_of(a_.losses(), is_beside));
  }

  size_t parting(size_t side, size_t from) const {
    const WeightParts& parts = *parts_.at(side);
    const ForwardPass& pass = parts.pass();
    size_t first = from;
    std::set<size_t> pending;
    if (!is_shared(side, from)) pending.insert(from);
    while (!pending.empty()) {
      const Expr node = pass.nodes()[pending.extract(std::prev(pending.end())).value()];
      if (!node->inputs.empty() && !pass.only_moves(node)) first = pass.position(node);
      // Draws and targets take their own ways in each program.
      const bool reads_inputs = parts.depth(node) == 0 || node->op->family() == Op::Family::matrix_product;
      for (const Expr input : pass.inputs(node))
        if ((reads_inputs || parts.depth(input) > 0) && pass.follows_source(input) &&
            !is_shared(side, pass.position(input)))
          pending.insert(pass.position(input));
    }
    return first;
  }

  // Whether the other side has a node's values, but nowhere along the same axes.
  bool is_jumbled(size_t side, Expr node) const {
    const ForwardPass& own = parts_.at(side)->pass();
    const ForwardPass& other = parts_.at(1 - side)->pass();
    const Moments& moments = prints_.at(side)[own.position(node)];
    return prints_.at(1 - side).has(moments) && std::ranges::none_of(other.nodes(), [&](Expr each) {
             return each.dtype() == node.dtype() && moments.match(prints_.at(1 - side)[other.position(each)]) &&
                    keeps_axes(own.value(node), other.value(each));
           });
  }

  // A wrong reshape keeps every value, so it shows only where they are next combined. This goes back from there.
  size_t misarrangement(size_t side, size_t from) const {
    const ForwardPass& pass = parts_.at(side)->pass();
    const Expr start = pass.nodes()[from];
    const auto is_tensor = [](Expr input) { return input.size() > 1; };
    if (!is_shared(side, from) && start->op->map() && std::ranges::count_if(start->inputs, is_tensor) == 1) return from;
    size_t first = from;
    for (std::set<size_t> pending{from}; !pending.empty();) {
      const size_t position = pending.extract(std::prev(pending.end())).value();
      const Expr node = pass.nodes()[position];
      if (node.dtype() != DType::float32 || node->inputs.empty() || !pass.follows_source(node)) continue;
      if (is_jumbled(side, node)) {
        first = position;
      } else if (is_shared(side, position) || (position != from && !pass.only_moves(node))) {
        continue;
      }
      for (const Expr input : pass.inputs(node)) pending.insert(pass.position(input));
    }
    return pass.only_moves(pass.nodes()[first]) ? first : from;
  }

  ValuePair paired(const std::string& name, Expr node, const Candidate& found) const {
    const size_t own = a_.position(node);
    const auto cause = [this](size_t side, size_t from) { return misarrangement(side, parting(side, from)); };
    return {name, {own, found.node}, found.layout, {cause(0, own), cause(1, found.node)}, found.apart <= kSame};
  }

  std::array<const WeightParts*, 2> parts_;
  const WeightPairs& weights_;
  const ForwardPass& a_;
  const ForwardPass& b_;
  std::array<Fingerprints, 2> prints_;
  // These are by position. A stage is the last of the paired parts ahead of a node, as A numbers them, from 1.
  std::array<std::vector<size_t>, 2> stages_;
  std::vector<size_t> latest_;  // The same for A's trained parts, paired or not.
  std::vector<size_t> fed_;  // 0 for a node of B that takes nothing from A, such as a draw that a mask stands in for.
  std::vector<double> nearest_;
  std::vector<double> nearest_loss_;
  std::vector<bool> leads_to_loss_;
  std::set<size_t> agreeing_stages_;
  std::set<size_t> resized_stages_;  // In these, two values have the same size only by chance.
};

}  // namespace

Fingerprints::Fingerprints(const ForwardPass& pass) {
  for (const Expr node : pass.nodes())
    moments_.push_back(node->op->is_view() ? moments_[pass.position(pass.inputs(node)[0])] : Moments(pass.value(node)));
  sorted_ = moments_;
  std::ranges::sort(sorted_, {}, sort_key);
}

bool Fingerprints::has(const Moments& wanted) const {
  const auto bound = [&](double factor) { return std::pair(wanted.count, wanted.square * factor); };
  return std::any_of(std::ranges::lower_bound(sorted_, bound(0.999), {}, sort_key),
                     std::ranges::upper_bound(sorted_, bound(1.001), {}, sort_key),
                     [&](const Moments& moments) { return moments.match(wanted); });
}

std::vector<ValuePair> pair_values(const WeightParts& a, const WeightParts& b, const WeightPairs& weights,
                                   const Feeds& feeds, const Pinned& pinned) {
  return ValueMatcher(a, b, weights, feeds).pair(pinned);
}

}  // namespace tapdbg::align
