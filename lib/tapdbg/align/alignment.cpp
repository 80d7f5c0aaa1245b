#include "tapdbg/align/alignment.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "tapdbg/base/interrupt.h"

namespace tapdbg::align {

Alignment::Alignment(ForwardPass& a, ForwardPass& b, const Pinned& pinned)
    : a_(a), b_(b), own_weights_{a.all_weights(), b.all_weights()} {
  a.want(a.nodes());
  a.run_next_batch();
  b.want(b.nodes());
  b.run_as_filled();
  pair_parts(pinned);
  feeds_.emplace(parts(0), parts(1), pinned);
  b.want(b.nodes(), buffers_.emplace(*feeds_, b).given());
  // Without biases, a recurrent layer's first step shows each of its kernels alone.
  run_a(false);
  search();
  run_a(true);
  run_b();
  values_ = pair_values(parts(0), parts(1), *weights_, *feeds_, pinned);
  a.set_weights(own_weights_[0]);
  b.set_weights(own_weights_[1]);
}

// If two weights of one size do not pair, their sides may only have divided them otherwise.
void Alignment::pair_parts(const Pinned& pinned) {
  weights_.emplace(parts_[0].emplace(a_), parts_[1].emplace(b_), pinned);
  const Links first = weights_->links();
  const auto lacks_partners = [](const Stored& weight, const std::vector<int64_t>& across) {
    return std::ranges::count(std::span(across).subspan(weight.first, weight.node.size()), -1) > 0;
  };
  std::array<std::set<size_t>, 2> whole;
  for (size_t i = 0; i < a_.weights().size(); ++i) {
    if (!lacks_partners(a_.weights()[i], first.to_b)) continue;
    for (size_t j = 0; j < b_.weights().size(); ++j) {
      if (a_.weights()[i].node.size() != b_.weights()[j].node.size() || !lacks_partners(b_.weights()[j], first.to_a))
        continue;
      whole[0].insert(i);
      whole[1].insert(j);
    }
  }
  if (!whole[0].empty()) weights_.emplace(parts_[0].emplace(a_, whole[0]), parts_[1].emplace(b_, whole[1]), pinned);
}

// New weights are often all 0 or all 1, and then values agree that have nothing to do with each other.
void Alignment::run_a(bool with_offsets) {
  std::vector<float> weights = own_weights_[0];
  std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run must choose alike.
  const Links paired = weights_->links();
  for (const WeightPart& part : parts(0).all()) {
    double square = 0;
    for (const int64_t element : part.elements) square += weights[element] * weights[element];
    const double spread = square > 0 ? std::sqrt(square / static_cast<double>(part.elements.size())) : 0.25;
    for (const int64_t element : part.elements) {
      if (paired.to_b[element] < 0) continue;
      const double shift = static_cast<double>(random()) / std::minstd_rand::max() - 0.5;
      float& weight = weights[element];
      weight += static_cast<float>(shift * (part.use == WeightPart::Use::variance ? weight : spread));
      if (part.use == WeightPart::Use::offset && !with_offsets) weight = 0;
    }
  }
  a_.set_weights(weights);
  a_.run_next_batch();
  in_a_.emplace(a_);
}

int64_t Alignment::run_b() {
  check_interrupt();
  links_ = weights_->links();
  std::vector<float> weights = own_weights_[1];
  links_.carry_over(a_.all_weights(), weights);
  b_.set_weights(weights);
  feeds_->order_draws(parts(0), parts(1), *weights_);
  for (size_t i = 0; i < feeds_->all.size(); ++i) buffers_->fill(i, a_.value(a_.nodes()[feeds_->all[i].nodes[0]]));
  b_.run_as_filled();
  const Fingerprints in_b(b_);
  return std::ranges::count_if(
      b_.nodes(), [&](Expr node) { return b_.follows_source(node) && in_a_->has(in_b[b_.position(node)]); });
}

bool Alignment::losses_agree() const {
  return std::ranges::equal(a_.losses(), b_.losses(), [this](const NamedExpr& a, const NamedExpr& b) {
    const double in_a = a_.value(a.value).at(0);
    return std::abs(in_a - b_.value(b.value).at(0)) <= 1e-6 * std::abs(in_a);
  });
}

// Choices are tried in the order of the computation, each as soon as the values that lead up to it agree.
void Alignment::search() {
  best_score_ = run_b();
  for (int64_t before = -1; best_score_ > before && !losses_agree();) {
    before = best_score_;
    for (Feed& feed : feeds_->all) try_layouts_for(feed);
    std::set<size_t> settled;
    for (size_t part = 0; part < parts(1).size(); ++part) try_kernels_for(part, settled);
  }
}

void Alignment::try_layouts_for(Feed& feed) {
  // Nothing can come of it while the values that it meets differ anyway.
  Expr meeting = b_.nodes()[feed.nodes[1]];
  while (parts(1).depth(meeting) == 0 && !b_.consumers(meeting).empty()) meeting = b_.consumers(meeting)[0];
  const auto agrees = [&](Expr node) { return parts(1).depth(node) > 0 && in_a_->has(Moments(b_.value(node))); };
  // Dropout may scale them first.
  const auto is_ready = [&](Expr input) {
    return parts(1).depth(input) == 0 || agrees(input) || std::ranges::any_of(b_.inputs(input), agrees);
  };
  if (agrees(meeting) || !std::ranges::all_of(b_.inputs(meeting), is_ready)) return;
  keep_best(feed.layouts.size(), feed.layout, [&](size_t choice) { feed.layout = choice; });
}

// The rivals of a kernel are those of its size that take the same values. A few are tried in every order, since an
// exchange of two may show nothing until a third is right too.
void Alignment::try_kernels_for(size_t part, std::set<size_t>& settled) {
  constexpr size_t kMostPermuted = 4;
  const WeightPart& own = parts(1)[part];
  const size_t partner = weights_->kernels()[part];
  if (!own.has_units() || settled.contains(partner) || losses_agree()) return;
  const Moments input(b_.value(own.input));
  // One side may take all time steps at once, and the other one by one.
  Expr piece = own.input;
  while (!in_a_->has(Moments(b_.value(piece))) && b_.only_moves(piece)) piece = b_.inputs(piece)[0];
  const Expr partners_input =
      partner != kNone && in_a_->has(Moments(b_.value(piece))) ? parts(0)[partner].input : Expr();
  std::vector<size_t> rivals;
  for (size_t rival = 0; rival < parts(0).size(); ++rival) {
    const Expr taken = parts(0)[rival].input;
    if (rival == partner ||
        (weights_->could_pair(rival, part) && (taken == partners_input || input.match((*in_a_)[a_.position(taken)]))))
      rivals.push_back(rival);
  }
  std::vector<Partners> choices;
  if (partner != kNone && rivals.size() <= kMostPermuted) {
    settled.insert(rivals.begin(), rivals.end());
    for (std::vector<size_t> order = rivals; std::ranges::next_permutation(order).found;)
      for (size_t& each : choices.emplace_back(weights_->kernels()))
        if (const auto at = std::ranges::find(rivals, each); at != rivals.end()) each = order[at - rivals.begin()];
  } else {
    for (const size_t rival : rivals) {
      if (rival == partner) continue;
      Partners& exchanged = choices.emplace_back(weights_->kernels());
      std::ranges::replace(exchanged, rival, partner);
      exchanged[part] = rival;
    }
  }
  choices.insert(choices.begin(), weights_->kernels());
  keep_best(choices.size(), 0, [&](size_t choice) { weights_->choose(choices[choice]); });
}

void Alignment::keep_best(size_t choices, size_t present, const std::function<void(size_t)>& choose) {
  if (choices < 2) return;
  size_t best = present;
  for (size_t choice = 0; choice < choices; ++choice) {
    if (choice == present) continue;
    choose(choice);
    const int64_t score = run_b();
    if (score <= best_score_) continue;
    best_score_ = score;
    best = choice;
    if (losses_agree()) return;
  }
  choose(best);
  run_b();
}

}  // namespace tapdbg::align
