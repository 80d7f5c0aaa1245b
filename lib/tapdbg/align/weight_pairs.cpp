#include "tapdbg/align/weight_pairs.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "tapdbg/graph/op.h"

namespace tapdbg::align {

void Links::carry_over(std::span<const float> a, std::span<float> b) const {
  for (size_t i = 0; i < b.size(); ++i)
    if (to_a[i] >= 0) b[i] = 0;
  for (size_t i = 0; i < a.size(); ++i)
    if (to_b[i] >= 0) b[to_b[i]] += a[i];
}

WeightPairs::WeightPairs(const WeightParts& a, const WeightParts& b, const Pinned& pinned) : a_(a), b_(b) {
  const std::vector<Stored>& in_b = b.pass().weights();
  pins_[1].assign(in_b.size(), kNone);
  for (const Stored& weight : a.pass().weights()) {
    const size_t other = std::ranges::find(in_b, pinned(weight.name).value_or(""), &Stored::name) - in_b.begin();
    pins_[0].push_back(other < in_b.size() ? pins_[1][other] = other : kNone);
  }
  pair_in_sequence();
  // Branches may be written in another order.
  principals_[0].resize(a.size());
  principals_[1].resize(b.size());
  for (std::vector<size_t>& each : principals_) std::iota(each.begin(), each.end(), 0);
  pair_leftovers(kernels_, [this](size_t i, size_t j) { return a_[i].has_units() && could_pair(i, j); });
  choose(kernels_);
}

bool WeightPairs::could_pair(size_t in_a, size_t in_b) const {
  const WeightPart& a = a_[in_a];
  const WeightPart& b = b_[in_b];
  return a.use == b.use && a.units == b.units && a.elements.size() == b.elements.size() &&
         pins_[0][a.weight] == pins_[1][b.weight];
}

// A longest common subsequence, so that a layer that one side lacks does not shift the rest.
void WeightPairs::pair_in_sequence() {
  const auto worth = [this](size_t i, size_t j) {
    if (!a_[i].has_units() || !could_pair(i, j)) return 0;
    const bool ends_alike = a_[i].end && b_[j].end && a_[i].end->op->map() == b_[j].end->op->map();
    return ends_alike ? 5 : 4;
  };
  std::vector best(a_.size() + 1, std::vector<int>(b_.size() + 1));
  for (size_t i = a_.size(); i-- > 0;)
    for (size_t j = b_.size(); j-- > 0;)
      best[i][j] = std::max({best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + worth(i, j)});
  kernels_.assign(b_.size(), kNone);
  for (size_t i = 0, j = 0; i < a_.size() && j < b_.size();) {
    if (worth(i, j) > 0 && best[i][j] == best[i + 1][j + 1] + worth(i, j)) {
      kernels_[j++] = i++;
    } else {
      const bool skips_b = !b_[j].has_units() || best[i][j] > best[i + 1][j];
      ++(skips_b ? j : i);
    }
  }
}

void WeightPairs::pair_leftovers(Partners& partners, const std::function<bool(size_t, size_t)>& fits) const {
  std::vector<bool> taken(a_.size());
  for (const size_t partner : partners)
    if (partner != kNone) taken[partner] = true;
  for (size_t j = 0; j < b_.size(); ++j) {
    for (size_t i = 0; i < a_.size() && partners[j] == kNone && principals_[1][j] == j; ++i) {
      if (taken[i] || principals_[0][i] != i || !fits(i, j)) continue;
      taken[i] = true;
      partners[j] = i;
    }
  }
}

void WeightPairs::choose(Partners kernels) {
  partners_ = kernels_ = std::move(kernels);
  for (std::vector<size_t>& each : principals_) std::iota(each.begin(), each.end(), 0);
  pair_leftovers(partners_, [this](size_t i, size_t j) {
    const size_t after = b_[j].after();
    const bool follow_alike =
        after == kNone ? a_[i].after() == kNone : kernels_[after] != kNone && kernels_[after] == a_[i].after();
    return follow_alike && could_pair(i, j);
  });
  find_summands(0);
  find_summands(1);
  // After a kernel that has no partner, a bias of the usual size says nothing.
  const auto is_stray = [this](size_t i, size_t j) {
    const bool lone_in_a = a_[i].after() != kNone && std::ranges::count(kernels_, a_[i].after()) == 0;
    return lone_in_a != (b_[j].after() != kNone && kernels_[b_[j].after()] == kNone);
  };
  pair_leftovers(partners_, [&](size_t i, size_t j) { return could_pair(i, j) && !is_stray(i, j); });
  // Learned positions are looked up in one program, and added as they are in another.
  pair_leftovers(partners_, [this](size_t i, size_t j) {
    const auto is_loose = [](const WeightPart& part) {
      return part.use == WeightPart::Use::table || part.use == WeightPart::Use::other;
    };
    const size_t pin = pins_[0][a_[i].weight];
    return a_[i].elements.size() == b_[j].elements.size() && pin == pins_[1][b_[j].weight] &&
           (pin != kNone || (a_[i].use != b_[j].use && (is_loose(a_[i]) || is_loose(b_[j]))));
  });
}

// PyTorch's LSTM has two biases where Keras's has one.
void WeightPairs::find_summands(size_t side) {
  const WeightParts& parts = side == 0 ? a_ : b_;
  const auto is_paired = [&](size_t i) {
    return side == 0 ? std::ranges::count(partners_, i) > 0 : partners_[i] != kNone;
  };
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].use != WeightPart::Use::offset || !parts[i].end || is_paired(i)) continue;
    for (size_t other = 0; other < parts.size(); ++other)
      if (parts[other].use == parts[i].use && parts[other].end == parts[i].end &&
          parts[other].elements.size() == parts[i].elements.size() && is_paired(other))
        principals_.at(side)[i] = other;
  }
}

// Layouts differ in where they put the units, and keep the places of one unit in their order.
std::optional<std::vector<int64_t>> WeightPairs::match_terms(std::span<const Unit> a, std::span<const Unit> b) const {
  if (a.size() != b.size()) return std::nullopt;
  std::map<Unit, std::vector<int64_t>> terms_of;
  for (int64_t term = std::ssize(a); term-- > 0;) terms_of[a[term]].push_back(term);
  std::vector<int64_t> matched;
  for (const Unit& unit : b) {
    std::vector<int64_t>& terms = terms_of[{unit.part == kNone ? kNone : kernels_[unit.part], unit.index}];
    if (terms.empty()) return std::nullopt;
    matched.push_back(terms.back());
    terms.pop_back();
  }
  return matched;
}

Links WeightPairs::links() const {
  Links links{std::vector<int64_t>(a_.pass().weight_elements(), -1),
              std::vector<int64_t>(b_.pass().weight_elements(), -1)};
  for (size_t j = 0; j < b_.size(); ++j) {
    if (partners_[j] == kNone) continue;
    const WeightPart& a = a_[partners_[j]];
    const WeightPart& b = b_[j];
    const bool has_all_terms = a.units == b.units && b.terms.size() * b.units == b.elements.size();
    const auto terms = has_all_terms ? match_terms(a.terms, b.terms) : std::nullopt;
    for (int64_t i = 0; i < std::ssize(b.elements); ++i) {
      const int64_t in_a = a.elements[terms ? (*terms)[i / b.units] * b.units + i % b.units : i];
      links.to_b[in_a] = b.elements[i];
      links.to_a[b.elements[i]] = in_a;
    }
  }
  for (const size_t side : {0, 1}) {
    const WeightParts& parts = side == 0 ? a_ : b_;
    std::vector<int64_t>& across = side == 0 ? links.to_b : links.to_a;
    for (size_t part = 0; part < parts.size(); ++part)
      if (const size_t principal = principals_.at(side)[part]; principal != part)
        for (size_t i = 0; i < parts[part].elements.size(); ++i)
          across[parts[part].elements[i]] = across[parts[principal].elements[i]];
  }
  return links;
}

}  // namespace tapdbg::align
