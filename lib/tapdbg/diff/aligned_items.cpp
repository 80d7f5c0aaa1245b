#include "tapdbg/diff/aligned_items.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/watch/query.h"

namespace tapdbg {
namespace {

Place place_of(Expr node, const std::string& name) { return {name, node->origin->op, node->origin->code}; }

bool has_trained_before(const align::ForwardPass& pass) {
  return std::ranges::any_of(pass.trainer().variables().all(), [](const Variables::Variable& variable) {
    return variable.name.ends_with("optimizer.iterations") && variable.tensor->view().at(0) > 0;
  });
}

class ItemLister {
 public:
  ItemLister(const align::Alignment& alignment, const Moment& first, Comparison& comparison)
      : alignment_(alignment), first_(first), comparison_(comparison) {
    for (const size_t side : {0, 1}) {
      const std::vector<int64_t>& across = side == 0 ? alignment.links().to_b : alignment.links().to_a;
      partners_.at(side).resize(pass(side).weights().size());
      for (const align::WeightPart& part : alignment.parts(side).all())
        if (const int64_t other = across[part.elements[0]]; other >= 0)
          partners_.at(side)[part.weight].insert(pass(1 - side).weight_holding(other));
    }
  }

  std::vector<AlignedItem> list() {
    list_pairs();
    for (size_t i = 0; i < alignment_.values().size(); ++i) add_value(i);
    add_lone_weights();
    add_metrics();
    std::vector<size_t> in_order;
    for (const align::WeightPart& part : alignment_.parts(0).all())
      if (!partners_[0][part.weight].empty() && std::ranges::count(in_order, part.weight) == 0)
        in_order.push_back(part.weight);
    for (const size_t weight : in_order) add_statistic(weight);
    std::for_each(in_order.rbegin(), in_order.rend(), [this](size_t weight) { add_gradient(weight); });
    if (has_trained_before(pass(0)) || has_trained_before(pass(1))) {
      log_warning("updates are not compared, since an optimizer starts with a state; capture both from step 1");
    } else {
      add_updates(in_order);
    }
    return std::move(items_);
  }

 private:
  const align::ForwardPass& pass(size_t side) const { return alignment_.parts(side).pass(); }
  const align::Stored& stored(size_t side, size_t weight) const { return pass(side).weights()[weight]; }
  const align::Stored& partner_of(size_t weight) const { return stored(1, *partners_[0][weight].begin()); }
  int64_t next_order() const { return 2 * std::ssize(items_); }

  Place place_of_weight(size_t side, size_t weight, const std::string& suffix = "") const {
    const auto& parts = alignment_.parts(side).all();
    const Expr site = std::ranges::find(parts, weight, &align::WeightPart::weight)->site;
    return place_of(site ? site : stored(side, weight).node, stored(side, weight).name + suffix);
  }

  void add(const AlignedItem& item, Sides<Place> places) {
    if (!comparison_.rules().includes(item.name)) return;
    comparison_.places[item.name] = std::move(places);
    items_.push_back(item);
  }

  void list_pairs() const {
    std::vector<Sides<std::string>>& pairs = comparison_.pairs;
    for (const align::Feed& feed : alignment_.feeds().all) pairs.push_back(feed.names);
    for (const std::string& name : alignment_.feeds().unpaired[0]) pairs.push_back({name, ""});
    for (const std::string& name : alignment_.feeds().unpaired[1]) pairs.push_back({"", name});
    const auto add_once = [&](const Sides<std::string>& pair) {
      if (std::ranges::count(pairs, pair) == 0) pairs.push_back(pair);
    };
    for (const size_t side : {0, 1}) {
      for (const align::WeightPart& part : alignment_.parts(side).all()) {
        const int64_t other = (side == 0 ? alignment_.links().to_b : alignment_.links().to_a)[part.elements[0]];
        Sides<std::string> pair;
        pair.at(side) = stored(side, part.weight).name;
        if (other >= 0) pair.at(1 - side) = stored(1 - side, pass(1 - side).weight_holding(other)).name;
        add_once(pair);
      }
    }
  }

  void add_value(size_t index) {
    const align::ValuePair& pair = alignment_.values()[index];
    const Expr in_b = pass(1).nodes()[pair.nodes[1]];
    add({pair.name, AlignedItem::Kind::value, index},
        {place_of(pass(0).nodes()[pair.partings[0]], pair.name),
         place_of(pass(1).nodes()[pair.partings[1]], in_b->origin->name)});
  }

  // Ahead of the first value that lies past a part, or that differs for want of it.
  int64_t order_of(size_t side, const align::WeightPart& part) const {
    const align::WeightParts& parts = alignment_.parts(side);
    const auto is_past = [&](const AlignedItem& item) {
      const align::ValuePair& pair = alignment_.values()[item.index];
      const Expr node = pass(side).nodes()[pair.nodes.at(side)];
      return part.site && (node->id >= part.site->id || (!pair.agrees && parts.depth(node) >= parts.depth(part.site)));
    };
    return 2 * (std::ranges::find_if(items_, is_past) - items_.begin());
  }

  // A trained weight that one side lacks is a difference. Any other shows in the values, if it does anything.
  void add_lone_weights() {
    Sides<std::vector<const align::WeightPart*>> lone;
    for (const size_t side : {0, 1})
      for (const align::WeightPart& part : alignment_.parts(side).all())
        if ((side == 0 ? alignment_.links().to_b : alignment_.links().to_a)[part.elements[0]] < 0 &&
            stored(side, part.weight).trained && (lone.at(side).empty() || lone.at(side).back()->weight != part.weight))
          lone.at(side).push_back(&part);
    for (const align::WeightPart* part : lone[0]) {
      const auto other = std::ranges::find_if(lone[1], [&](const align::WeightPart* each) {
        const size_t after = each->after();
        return each->use == part->use &&
               (after == align::kNone ? after : alignment_.weights().partners()[after]) == part->after();
      });
      if (other == lone[1].end()) {
        add_missing(0, *part);
        continue;
      }
      const align::Stored& own = stored(0, part->weight);
      const auto shape = [](Expr node) { return fmt::format("[{}]", fmt::join(node.shape(), ",")); };
      comparison_.places[own.name] = {place_of_weight(0, part->weight), place_of_weight(1, (*other)->weight)};
      comparison_.add_mismatch(
          {first_, order_of(0, *part), own.name, {"shape", shape(own.node), shape(stored(1, (*other)->weight).node)}});
      lone[1].erase(other);
    }
    for (const align::WeightPart* part : lone[1]) add_missing(1, *part);
  }

  void add_missing(size_t side, const align::WeightPart& part) {
    // It is the layer that is missing if all its weights are.
    const auto layer_of = [&](size_t weight) {
      const Name* facts = pass(side).step().names.facts(stored(side, weight).name);
      return facts != nullptr ? facts->layer : "";
    };
    std::string name = layer_of(part.weight);
    for (size_t weight = 0; weight < partners_.at(side).size(); ++weight)
      if (name.empty() || (layer_of(weight) == name && !partners_.at(side)[weight].empty()))
        name = stored(side, part.weight).name;
    if (!missing_.emplace(side, name).second) return;
    // The other side is shown where it goes on without it.
    Sides<Place> places;
    const int64_t order = order_of(side, part);
    if (order < next_order()) places = comparison_.places[items_[order / 2].name];
    places.at(side) = place_of_weight(side, part.weight);
    places.at(1 - side).name.clear();
    comparison_.places[name] = places;
    comparison_.add_unpaired(side, first_, name, order);
  }

  // Whether B computes it from nothing of a batch but what A gives it.
  bool is_fed_by_a(Expr value) const {
    std::set<size_t> seen;
    for (const align::Feed& feed : alignment_.feeds().all) seen.insert(pass(1).nodes()[feed.nodes[1]]->id);
    for (std::vector<Expr> pending{value}; !pending.empty();) {
      const Expr node = pending.back();
      pending.pop_back();
      if (!seen.insert(node->id).second) continue;
      if (pass(1).is_source(node) || node == pass(1).step().rows) return false;
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    }
    return true;
  }

  // A metric is one number that leads nowhere, so neither its values nor its place show its partner. Its name does.
  void add_metrics() {
    std::vector<std::string> left;
    for (const Name& name : pass(0).step().names.names()) {
      if (name.role != Name::Role::metric || !name.of.empty() || !comparison_.rules().includes(name.text)) continue;
      const std::optional<std::string> mapped = comparison_.rules().in_b(name.text);
      const Name* other = pass(1).step().names.facts(mapped.value_or(name.text));
      const bool is_meant = other != nullptr && (mapped || other->role == Name::Role::metric);
      const Sides<Expr> nodes{pass(0).step().names.find(name.text),
                              is_meant ? pass(1).step().names.find(other->text) : Expr()};
      const auto is_number = [](Expr node) { return node && node.size() == 1 && node.dtype() == DType::float32; };
      if (std::ranges::all_of(nodes, is_number) && is_fed_by_a(nodes[1])) {
        add({name.text, AlignedItem::Kind::scalar, 0, other->text},
            {place_of(nodes[0], name.text), place_of(nodes[1], other->text)});
      } else {
        left.push_back(name.text);
      }
    }
    if (!left.empty())
      log_note(
          fmt::format("not compared, since B has no such metric of A's batches: {}; --map {}=NAME says which it is",
                      join(left), left[0]));
  }

  Sides<Place> places_of_weights(size_t weight, const std::string& suffix) const {
    return {place_of_weight(0, weight, suffix), place_of_weight(1, *partners_[0][weight].begin(), suffix)};
  }

  void add_statistic(size_t weight) {
    const align::Stored& own = stored(0, weight);
    if (!own.trained && !partner_of(weight).trained && (own.changed || partner_of(weight).changed))
      add({own.name + ".update", AlignedItem::Kind::statistic, weight}, places_of_weights(weight, ".update"));
  }

  void add_gradient(size_t weight) {
    const align::Stored& own = stored(0, weight);
    const auto has_gradient = [this](size_t side, const align::Stored& each) {
      const Expr gradient = find_if_possible(pass(side).step().names, each.name + ".grad");
      return each.trained && gradient && gradient.size() == each.node.size();
    };
    if (has_gradient(0, own) && has_gradient(1, partner_of(weight)))
      add({own.name + ".grad", AlignedItem::Kind::gradient, weight}, places_of_weights(weight, ".grad"));
  }

  void add_updates(const std::vector<size_t>& weights) {
    const auto optimizer = [this](size_t side, const std::string& name) {
      const Name* facts = pass(side).step().names.facts(name);
      return Place{name, "", facts != nullptr ? facts->code : nullptr,
                   optimizers_text(pass(side).trainer().spec().config)};
    };
    const std::string rate = "learning_rate";
    const auto has_rate = [&](size_t side) {
      const Name* facts = pass(side).step().names.facts(rate);
      return facts != nullptr && facts->role == Name::Role::learning_rate;
    };
    if (has_rate(0) && has_rate(1))
      add({rate, AlignedItem::Kind::scalar, 0, rate}, {optimizer(0, rate), optimizer(1, rate)});
    for (const size_t weight : weights) {
      const std::string name = stored(0, weight).name + ".update";
      const Sides<bool> trained{stored(0, weight).trained, partner_of(weight).trained};
      const auto& parts = alignment_.parts(0).all();
      const size_t part = std::ranges::find(parts, weight, &align::WeightPart::weight) - parts.begin();
      if (trained[0] && trained[1]) {
        add({name, AlignedItem::Kind::update, weight},
            {optimizer(0, name), optimizer(1, partner_of(weight).name + ".update")});
      } else if (trained[0] != trained[1] && alignment_.weights().principals(0)[part] == part) {
        comparison_.places[name] = places_of_weights(weight, ".update");
        comparison_.add_unpaired(trained[0] ? 0 : 1, first_, name, next_order());
      }
    }
  }

  const align::Alignment& alignment_;
  Moment first_;
  Comparison& comparison_;
  Sides<std::vector<std::set<size_t>>> partners_;  // For each weight, the other side's that it has parts of.
  std::set<std::pair<size_t, std::string>> missing_;
  std::vector<AlignedItem> items_;
};

}  // namespace

std::vector<AlignedItem> list_aligned_items(const align::Alignment& alignment, const Moment& first,
                                            Comparison& comparison) {
  return ItemLister(alignment, first, comparison).list();
}

}  // namespace tapdbg
