#include "tapdbg/align/feeds.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "tapdbg/base/text.h"
#include "tapdbg/graph/op.h"

namespace tapdbg::align {
namespace {

// Where something enters a program.
struct Inlet {
  // An input reaches a kernel ahead of all others, a draw or the like joins in between two, and a target after all.
  enum class Kind : uint8_t { input, midway, target };

  std::string name;
  Expr leaf;
  Expr node;  // For a draw, the mask or the normal noise that is made of it, since one side may have stored just that.
  Kind kind = Kind::target;
  size_t first_site = kNone;
  bool paired = false;

  std::string described() const { return name + " " + to_string(node.shape()); }
};

Expr finished_draw(const ForwardPass& pass, Expr leaf) {
  const bool is_drawn = leaf->op->family() == Op::Family::random_draw;
  // Normal noise is a radius times a cosine.
  const auto is_cosine = [](Expr input) { return input->op->map() == Map::cos; };
  for (Expr node = leaf; pass.consumers(node).size() == 1;) {
    node = pass.consumers(node)[0];
    const auto varying = std::ranges::count_if(node->inputs, [](Expr input) { return !is_constant(input); });
    if (!pass.is_pointwise(node) || node.size() != leaf.size()) break;
    if (varying == 1 && node.dtype() == DType::boolean) return node;
    if (varying > 1) return is_drawn && std::ranges::any_of(node->inputs, is_cosine) ? node : leaf;
  }
  return leaf;
}

std::vector<Inlet> inlets_of(const WeightParts& parts) {
  const ForwardPass& pass = parts.pass();
  std::vector<size_t> first_site(pass.nodes().size(), kNone);
  for (const WeightPart& part : parts.all())
    if (part.has_units()) first_site[pass.position(part.site)] = pass.position(part.site);
  for (size_t i = pass.nodes().size(); i-- > 0;)
    for (const Expr consumer : pass.consumers(pass.nodes()[i]))
      first_site[i] = std::min(first_site[i], first_site[pass.position(consumer)]);
  std::vector<Inlet> inlets;
  for (const Expr leaf : pass.nodes()) {
    if (!pass.is_source(leaf) || leaf.size() == 0) continue;
    Inlet inlet{pass.source_name(leaf), leaf, finished_draw(pass, leaf)};
    inlet.first_site = first_site[pass.position(leaf)];
    if (inlet.first_site != kNone)
      inlet.kind = parts.depth(pass.nodes()[inlet.first_site]) == 1 ? Inlet::Kind::input : Inlet::Kind::midway;
    if (std::ranges::count(inlets, inlet.node, &Inlet::node) == 0) inlets.push_back(inlet);
  }
  std::ranges::stable_sort(inlets, {}, &Inlet::first_site);
  return inlets;
}

bool are_zeros_and_ones(const TensorView& tensor) {
  return std::ranges::all_of(tensor.floats(), [](float number) { return number == 0 || number == 1; });
}

bool are_ids_for(const TensorView& ids, const TensorView& one_hot) {
  return one_hot.size > ids.size && one_hot.size == ids.size * one_hot.shape.back() && are_zeros_and_ones(one_hot) &&
         std::ranges::all_of(ids.floats(), [](float id) { return id == std::floor(id); });
}

// About 1 if one has three times the spread of the other, or if their means are a whole spread apart.
double unlikeness(const Moments& a, const Moments& b) {
  if (a.deviation() == 0 || b.deviation() == 0) return 0;
  return std::abs(std::log(a.deviation() / b.deviation())) +
         std::abs(a.mean - b.mean) / std::max(a.deviation(), b.deviation());
}
constexpr double kUnlike = 1.2;

// One side's loader may do what the other's first layers do. Then it is their result that corresponds.
Expr prepared_like(const WeightParts& a, Expr field, const Moments& wanted) {
  const ForwardPass& pass = a.pass();
  const auto apart = [&](Expr node) { return unlikeness(Moments(pass.value(node)), wanted); };
  if (apart(field) < kUnlike) return field;
  Expr best = field;
  for (Expr node = field; !pass.consumers(node).empty();) {
    node = pass.consumers(node)[0];
    const auto is_trained_here = [&](const WeightPart& part) {
      return part.site == node && pass.weights()[part.weight].trained;
    };
    if (node.size() != field.size() || !pass.is_pointwise(node) || std::ranges::any_of(a.all(), is_trained_here) ||
        std::ranges::count_if(node->inputs, [&](Expr input) { return pass.follows_source(input); }) > 1)
      break;
    if (apart(node) < std::min(apart(best), kUnlike)) best = node;
  }
  return best;
}

// The units of the values that a draw meets. None if it does not meet them element for element.
std::vector<Unit> units_met(const WeightParts& parts, Expr draw) {
  Expr node = draw;
  while (parts.depth(node) == 0) {
    if (parts.pass().consumers(node).empty()) return {};
    node = parts.pass().consumers(node)[0];
    if (node.size() != draw.size() || !(node->op->map() || (node->op->is_view() && node->inputs.size() == 1)))
      return {};
  }
  return parts.units_of_sample(node);
}

class InletPairs {
 public:
  InletPairs(const WeightParts& a, const WeightParts& b, Feeds& feeds)
      : parts_{&a, &b}, a_(a.pass()), b_(b.pass()), inlets_{inlets_of(a), inlets_of(b)}, feeds_(feeds) {}

  void pair(const Pinned& pinned) {
    const auto same_size = [](const Inlet& a, const Inlet& b) { return a.node.size() == b.node.size(); };
    const auto same_kind = [&](const Inlet& a, const Inlet& b) { return same_size(a, b) && a.kind == b.kind; };
    pair_if([&](const Inlet& a, const Inlet& b) { return same_size(a, b) && pinned(a.name) == b.name; });
    pair_if([&](const Inlet& a, const Inlet& b) {
      return same_kind(a, b) && are_zeros_and_ones(a_.value(a.node)) == are_zeros_and_ones(b_.value(b.node));
    });
    // A mask goes with nothing but a mask.
    pair_if([&](const Inlet& a, const Inlet& b) {
      return same_kind(a, b) && a.kind != Inlet::Kind::midway && a.node == a.leaf && b.node == b.leaf;
    });
    pair_if([&](const Inlet& a, const Inlet& b) {
      return a.kind == b.kind && a.kind != Inlet::Kind::midway &&
             (are_ids_for(a_.value(a.node), b_.value(b.node)) || are_ids_for(b_.value(b.node), a_.value(a.node)));
    });
    for (Inlet& lone : inlets_[1])
      if (!lone.paired) share_or_leave(lone);
    for (const Inlet& lone : inlets_[0])
      if (!lone.paired) feeds_.unpaired[0].push_back(lone.name);
  }

 private:
  void pair_if(const std::function<bool(const Inlet&, const Inlet&)>& fits) {
    for (Inlet& b : inlets_[1])
      for (Inlet& a : inlets_[0])
        if (!a.paired && !b.paired && fits(a, b)) add(a, b);
  }

  void add(Inlet& a, Inlet& b) {
    a.paired = b.paired = true;
    Feed feed{.names = {a.name, b.name}};
    std::array nodes{a.node, b.node};
    if (a.node.size() != b.node.size()) {
      feed.labels = a.node.size() > b.node.size() ? Feed::Labels::to_ids : Feed::Labels::to_one_hot;
    } else if (a.kind == Inlet::Kind::input && a_.step().field_of(a.node) && b_.step().field_of(b.node)) {
      nodes[0] = prepared_like(*parts_[0], a.node, Moments(b_.value(b.node)));
      const Moments given(a_.value(nodes[0]));
      nodes[1] = prepared_like(*parts_[1], b.node, given);
      feed.names = {nodes[0]->origin->name, nodes[1]->origin->name};
      if (const Moments own(b_.value(nodes[1])); unlikeness(given, own) >= kUnlike)
        feeds_.warnings.push_back(fmt::format(
            "B is given A's {}, with the mean {:.3g} and the deviation {:.3g}, but its own {} has {:.3g} and {:.3g}; "
            "the two may prepare their data otherwise",
            a.name, given.mean, given.deviation(), b.name, own.mean, own.deviation()));
    }
    feed.nodes = {a_.position(nodes[0]), b_.position(nodes[1])};
    if (feed.labels == Feed::Labels::unchanged) feed.layouts = layouts_between(nodes[0].shape(), nodes[1].shape());
    feeds_.all.push_back(std::move(feed));
  }

  void share_or_leave(Inlet& lone) {
    // An autoencoder may list its input again as its target.
    for (size_t i = 0; i < feeds_.all.size(); ++i) {
      Feed twin = feeds_.all[i];
      if (!std::ranges::equal(b_.value(b_.nodes()[twin.nodes[1]]).floats(), b_.value(lone.node).floats())) continue;
      twin.names[1] = lone.name;
      twin.nodes[1] = b_.position(lone.node);
      return feeds_.all.push_back(std::move(twin));
    }
    const bool has_none_of_kind =
        std::ranges::none_of(inlets_[1], [&](const Inlet& other) { return other.paired && other.kind == lone.kind; });
    if (lone.kind == Inlet::Kind::midway || !has_none_of_kind) return feeds_.unpaired[1].push_back(lone.name);
    std::vector<std::string> offered;
    for (const Inlet& each : inlets_[0]) offered.push_back(each.described());
    throw InputError("--align: B cannot run on A's batches, since nothing in them has the size of its {} {}; A has {}",
                     lone.kind == Inlet::Kind::input ? "input" : "target", lone.described(), join(offered));
  }

  std::array<const WeightParts*, 2> parts_;
  const ForwardPass& a_;
  const ForwardPass& b_;
  std::array<std::vector<Inlet>, 2> inlets_;
  Feeds& feeds_;
};

}  // namespace

void Feed::fill(const TensorView& from, Tensor& to) const {
  const std::span<const float> values = from.floats();
  const std::span<float> out = to.floats();
  if (labels == Labels::to_ids) {
    const size_t classes = values.size() / out.size();
    for (size_t i = 0; i < out.size(); ++i) {
      const std::span<const float> row = values.subspan(i * classes, classes);
      out[i] = static_cast<float>(std::ranges::max_element(row) - row.begin());
    }
  } else if (labels == Labels::to_one_hot) {
    const size_t classes = out.size() / values.size();
    for (size_t i = 0; i < out.size(); ++i) out[i] = values[i / classes] == static_cast<float>(i % classes) ? 1 : 0;
  } else {
    copy_in_layout(from, layouts[layout], out);
  }
}

Feeds::Feeds(const WeightParts& a, const WeightParts& b, const Pinned& pinned) { InletPairs(a, b, *this).pair(pinned); }

// A draw may meet its values in another order, as after a flatten.
void Feeds::order_draws(const WeightParts& a, const WeightParts& b, const WeightPairs& weights) {
  for (Feed& feed : all) {
    const auto order = weights.match_terms(units_met(a, a.pass().nodes()[feed.nodes[0]]),
                                           units_met(b, b.pass().nodes()[feed.nodes[1]]));
    if (!feed.layouts.empty()) feed.layouts[0].order = order.value_or(std::vector<int64_t>());
  }
}

FeedBuffers::FeedBuffers(const Feeds& feeds, const ForwardPass& b) : feeds_(feeds) {
  tensors_.reserve(feeds.all.size());
  for (const Feed& feed : feeds.all) {
    const Expr node = b.nodes()[feed.nodes[1]];
    given_.emplace_back(node, tensors_.emplace_back(node.shape(), node.dtype()).view());
  }
}

}  // namespace tapdbg::align
