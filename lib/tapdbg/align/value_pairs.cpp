#include "tapdbg/align/value_pairs.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace tapdbg::align {
namespace {

// Values this close are meant to be the same.
constexpr double kSame = 1e-3;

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
  ValueMatcher(const WeightParts& a, const WeightParts& b, const WeightPairs& weights)
      : parts_{&a, &b}, a_(a.pass()), b_(b.pass()), prints_{Fingerprints(a_), Fingerprints(b_)} {
    std::array<std::vector<size_t>, 2> marks{std::vector<size_t>(a_.nodes().size()),
                                             std::vector<size_t>(b_.nodes().size())};
    std::vector<size_t> latest(a_.nodes().size());
    for (size_t i = 0; i < a.size(); ++i)
      if (a[i].site && weights.principals(0)[i] == i && a_.weights()[a[i].weight].trained)
        latest[a_.position(a[i].site)] = i + 1;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t i = weights.partners()[j];
      if (i == kNone || !a[i].site || !b[j].site) continue;
      for (size_t* mark : {&marks[0][a_.position(a[i].site)], &marks[1][b_.position(b[j].site)]})
        *mark = std::max(*mark, i + 1);
    }
    stages_ = {passed_down(a_, marks[0]), passed_down(b_, marks[1])};
    latest_ = passed_down(a_, latest);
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

  // The node with the same values; or else the nearest one after the same weights, best one that A has no other use
  // for.
  Candidate counterpart(Expr node, Expr pinned) const {
    const size_t own = a_.position(node);
    Candidate best;
    std::tuple<int, double, bool> best_rank;
    for (size_t j = 0; j < b_.nodes().size(); ++j) {
      const Expr other = b_.nodes()[j];
      const bool alike = prints_[0][own].match(prints_[1][j]);
      const bool is_near =
          other.dtype() == DType::float32 && b_.follows_source(other) && (alike || stages_[0][own] == stages_[1][j]);
      if (pinned ? other != pinned : !is_near) continue;
      Candidate candidate{j};
      int rank = is_shared(1, j) ? 3 : 2;
      if (other.size() == node.size()) {
        for (Layout& layout : layouts_between(other.shape(), node.shape())) {
          const double apart = distance(a_.value(node), b_.value(other), layout);
          if (candidate.layout.empty() || apart < candidate.apart) candidate = {j, std::move(layout), apart};
        }
        if (candidate.apart <= kSame) rank = alike ? 0 : 1;
      } else if (pinned || (rank == 2 && other.rank() == node.rank() && best.node == kNone)) {
        rank = 4;
      } else {
        continue;
      }
      // Of equals the last is taken: a bound that does not act on this batch may on another.
      if (const std::tuple ranked(rank, candidate.apart, b_.only_moves(other));
          best.node == kNone || ranked <= best_rank) {
        best = std::move(candidate);
        best_rank = ranked;
      }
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
    // What lies within a layer need not have a counterpart.
    const bool is_output = name.role == Name::Role::activation;
    if (!is_output && (b_.nodes()[found.node].size() != node.size() || is_shared(1, found.node))) return false;
    // A loss hardly feels some changes, so it counts only between a model's output and itself.
    const bool is_past_output =
        agreeing_stages_.contains(stages_[0][own]) && stages_[0][own] == stages_[0][a_.position(a_.losses()[0].value)];
    return std::min(nearest_[own], is_past_output ? nearest_loss_[own] * 30 : 1) > kSame * found.apart;
  }

  size_t parting(size_t side, size_t from) const {
    const ForwardPass& pass = parts_.at(side)->pass();
    std::set<size_t> unshared{from};
    for (auto at = unshared.rbegin(); at != unshared.rend() && !is_shared(side, from); ++at) {
      for (const Expr input : pass.inputs(pass.nodes()[*at])) {
        const bool is_computed = parts_.at(side)->depth(input) > 0 && pass.follows_source(input);
        if (is_computed && !is_shared(side, pass.position(input))) unshared.insert(pass.position(input));
      }
    }
    return *unshared.begin();
  }

  ValuePair paired(const std::string& name, Expr node, const Candidate& found) const {
    const size_t own = a_.position(node);
    return {name, {own, found.node}, found.layout, {parting(0, own), parting(1, found.node)}};
  }

  std::array<const WeightParts*, 2> parts_;
  const ForwardPass& a_;
  const ForwardPass& b_;
  std::array<Fingerprints, 2> prints_;
  // These are by position. A stage is the last of the paired parts ahead of a node, as A numbers them, from 1.
  std::array<std::vector<size_t>, 2> stages_;
  std::vector<size_t> latest_;  // The same for A's trained parts, paired or not.
  std::vector<double> nearest_;
  std::vector<double> nearest_loss_;
  std::vector<bool> leads_to_loss_;
  std::set<size_t> agreeing_stages_;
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
                                   const Pinned& pinned) {
  return ValueMatcher(a, b, weights).pair(pinned);
}

}  // namespace tapdbg::align
