#include "tapdbg/debug/why.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/debug/node_names.h"
#include "tapdbg/debug/query_reader.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/watch/sample_finder.h"

namespace tapdbg {
namespace {

// For sorting: a NaN is as large as anything.
double magnitude(double value) { return std::isnan(value) ? std::numeric_limits<double>::infinity() : std::abs(value); }

// Splits an element into the terms that add up to it, and each term into the named elements that it is made of.
class Tracer {
 public:
  Tracer(const Inspection& inspection, const NodeNames& names)
      : inspection_(inspection), samples_(inspection), names_(names) {}

  std::vector<Provenance::Value> inputs_of(Element element) {
    split(element, 1);
    const bool is_plain_sum = terms_ > 1 && terms_are_plain_;
    std::ranges::stable_sort(found_, std::greater(), [&](const Found& found) {
      if (is_plain_sum) return std::pair(magnitude(found.contribution), 0.0);
      return std::pair(found.influence, magnitude(inspection_.value(found.element)));
    });
    std::vector<Provenance::Value> inputs;
    inputs.reserve(found_.size());
    for (const Found& found : found_) {
      inputs.push_back(describe(found.element));
      if (is_plain_sum) inputs.back().contribution = static_cast<float>(found.contribution);
    }
    return inputs;
  }

  bool contributions_overlap() const { return contributions_overlap_; }

  Provenance::Value describe(Element element) {
    const Expr node = element.node;
    Provenance::Value value{.op = node->origin->op.empty() ? "constant" : node->origin->op,
                            .index = names_.index_of(element),
                            .value = inspection_.value(element)};
    if (names_.has(node)) {
      value.name = names_.name_of(node);
    } else if (value.op == "variable") {  // An optimizer's slot goes by its name once the step has changed it.
      const std::string& own = node->origin->name;
      value.name = inspection_.step().names.knows(own) ? "prev(" + own + ")" : own;
    }
    if (const auto sample = node->origin->pass == Pass::update ? std::nullopt : samples_.sample_of(element))
      value.row = inspection_.values(inspection_.step().rows).integers()[*sample];
    return value;
  }

  // Finding a line may mean reading a file again, so only the result is located, or failing that its chief input.
  void locate(Element element, Provenance& provenance) {
    const auto of_sample = [&](const Found& found) { return samples_.sample_of(found.element).has_value(); };
    if (provenance.result.row) {
      // If all that it has of its sample is one cell of the data, that cell has a column.
      const bool has_one = std::ranges::count_if(found_, of_sample) == 1;
      provenance.result.source =
          samples_.row_of(has_one ? std::ranges::find_if(found_, of_sample)->element : element)->second;
    } else if (!found_.empty() && provenance.inputs[0].row) {
      provenance.inputs[0].source = samples_.row_of(found_[0].element)->second;
    }
  }

 private:
  using Key = std::pair<size_t, int64_t>;
  struct Found {
    Element element;
    double contribution = 0;   // The sum of the terms that it is part of.
    double influence = 0;      // The sizes of those terms, each times its share in it.
    std::vector<Key> factors;  // The inputs of the first of them, if the sum is a plain one.
  };
  // An element within a term.
  struct Part {
    Element element;
    std::vector<Element> operands;
    double share = 0;
  };

  std::vector<Element> operands_of(Element element) const {
    const Expr node = element.node;
    std::vector<Element> operands;
    for (size_t i = 0; i < node->inputs.size(); ++i)
      for (const int64_t position : inspection_.sources(element, i)) operands.push_back({node->inputs[i], position});
    // The value comes from one branch alone, but the condition is why.
    if (node->op->map() == Map::select || node->op->map() == Map::gate)
      operands.push_back({node->inputs[0], broadcast_source(node->inputs[0].shape(), node.shape(), element.position)});
    return operands;
  }

  void split(Element element, double factor) {
    const Expr node = element.node;
    const std::vector<Element> operands = operands_of(element);
    const std::optional<Map> map = node->op->map();
    const Op::Family family = node->op->family();
    const bool is_copy = node->op->is_view() || (!map && family == Op::Family::other && operands.size() == 1 &&
                                                 inspection_.value(operands[0]) == inspection_.value(element));
    const auto is_literal = [&](size_t i) { return literal_of(operands[i].node).has_value(); };
    if (family == Op::Family::matrix_product) {
      const size_t depth = inspection_.sources(element, 0).size();
      for (size_t k = 0; k < depth; ++k)
        add_term({operands[k], operands[depth + k]},
                 factor * inspection_.value(operands[k]) * inspection_.value(operands[depth + k]));
    } else if (map == Map::add || is_copy || family == Op::Family::sum) {
      for (const Element operand : operands) descend(operand, factor);
    } else if (map == Map::subtract || map == Map::negate) {
      if (map == Map::subtract) descend(operands.front(), factor);
      descend(operands.back(), -factor);
    } else if (map == Map::divide && is_literal(1)) {
      descend(operands[0], factor / inspection_.value(operands[1]));
    } else if (map == Map::multiply && (is_literal(0) || is_literal(1))) {
      descend(operands[is_literal(0) ? 1 : 0], factor * inspection_.value(operands[is_literal(0) ? 0 : 1]));
    } else {
      add_term(operands, factor * inspection_.value(element));
    }
  }

  // A sum that is used twice is split once, or `a + a` nested n deep would have 2^n terms.
  void descend(Element element, double factor) {
    const bool is_whole = names_.has(element.node) || element.node->inputs.empty() ||
                          !split_.emplace(element.node->id, element.position).second;
    is_whole ? add_term({element}, factor * inspection_.value(element)) : split(element, factor);
  }

  void add_term(std::vector<Element> pending, double term) {
    ++terms_;
    std::map<Key, Part, std::greater<>> parts;
    std::vector<Key> inputs;
    for (const Element factor : pending) parts[key_of(factor)].share = 1;
    std::ranges::reverse(pending);
    while (!pending.empty()) {
      check_interrupt();
      const Element element = pending.back();
      pending.pop_back();
      const Expr node = element.node;
      Part& part = parts[key_of(element)];
      if (part.element.node) continue;
      const bool is_named = names_.has(node);
      part.element = element;
      if (!is_named) part.operands = operands_of(element);
      pending.insert(pending.end(), part.operands.rbegin(), part.operands.rend());
      const bool is_source =
          node->inputs.empty() ? !node->op->is_constant() : node->op->family() == Op::Family::random_draw;
      if (is_named || is_source) inputs.push_back(key_of(element));
    }
    for (const auto& [key, part] : parts) {
      const std::vector<double> shares = shares_in(part);
      for (size_t i = 0; i < shares.size(); ++i) {
        double& share = parts.at(key_of(part.operands[i])).share;
        share = std::max(share, part.share * shares[i]);
      }
    }
    terms_are_plain_ = terms_are_plain_ && inputs.size() <= 2;
    std::vector<Key> factors = terms_are_plain_ ? inputs : std::vector<Key>();
    std::ranges::sort(factors);
    for (const Key& key : inputs) {
      const Part& input = parts.at(key);
      const auto [place, is_new] = places_.try_emplace(key, found_.size());
      if (is_new) found_.push_back({.element = input.element, .factors = factors});
      contributions_overlap_ = contributions_overlap_ || found_[place->second].factors != factors;
      found_[place->second].contribution += term;
      // The smallest of sizes keeps the order of the shares in a term that is 0.
      if (input.share > 0) found_[place->second].influence += std::clamp(magnitude(term), 1e-100, 1e100) * input.share;
    }
  }

  // How much each operand has to do with an element, from 0 to 1. A sum within a term, as in sqrt(mean(errors)), is
  // shared among its addends by their sizes. What is not finite comes of the operands that are not, if there are any.
  std::vector<double> shares_in(const Part& part) const {
    std::vector<double> shares;
    shares.reserve(part.operands.size());
    for (const Element operand : part.operands) shares.push_back(magnitude(inspection_.value(operand)));
    const Op& op = *part.element.node->op;
    const size_t pairs =
        op.family() == Op::Family::matrix_product && !shares.empty() ? inspection_.sources(part.element, 0).size() : 0;
    for (size_t k = 0; k < pairs; ++k) shares[k] = shares[pairs + k] = magnitude(shares[k] * shares[pairs + k]);
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    const bool is_sum = op.family() == Op::Family::sum || pairs > 0;
    const bool follows_nonfinite = std::isinf(total) && (is_sum || !std::isfinite(inspection_.value(part.element)));
    for (double& share : shares) {
      if (follows_nonfinite) {
        share = std::isinf(share) ? 1 : 0;
      } else {
        share = is_sum && total > 0 ? share / total : 1;
      }
    }
    return shares;
  }

  static Key key_of(Element element) { return {element.node->id, element.position}; }

  const Inspection& inspection_;
  SampleFinder samples_;
  const NodeNames& names_;
  std::vector<Found> found_;
  std::map<Key, size_t> places_;  // In `found_`, until that is sorted.
  std::set<Key> split_;
  int64_t terms_ = 0;
  bool contributions_overlap_ = false;
  bool terms_are_plain_ = true;  // No term has more than two inputs. One that has says little about any of them.
};

}  // namespace

Provenance trace_element(Run& run, const Moment& moment, const std::string& text) {
  std::unique_ptr<StepGraph> step = build_at(run.trainer(), moment);
  const NodeNames names(*step);
  const Query query = Query::parse(text, "why", *step);
  if (query.per_epoch || query.memory > 0)
    throw InputError("why: {} is made of several steps; ask about a value of this one, such as loss", text);
  const size_t first_own_node = step->graph.size();
  std::vector<HistoryCall> no_history;
  const Expr asked = query.add_to(*step, no_history);
  const Syntax& root = std::get<Expression>(query.what).root;
  const Syntax& subject = root.kind == Syntax::Kind::index ? root.children[0] : root;
  if (asked.size() != 1)
    throw InputError("why: {} has the shape {}; name one element, with an index for each axis, as in layer1[0, 3]",
                     text, to_string(asked.shape()));

  seek_for_dry_run(run, moment);
  const Inspection inspection(run.trainer(), std::move(step), {asked}, moment.batch);
  Element element{asked, 0};
  while (element.node->id >= first_own_node && element.node->origin->op == "[]") {
    const size_t input = element.node->op->is_view() ? element.node->inputs.size() - 1 : 0;
    const std::vector<int64_t> picked = inspection.sources(element, input);
    if (picked.empty()) throw InputError("why: the index in {} is out of range", text);
    element = {element.node->inputs[input], picked[0]};
  }
  const Index index = names.index_of(element);
  element = names.in_its_step(element);
  Tracer tracer(inspection, names);
  Provenance provenance{moment,
                        element.node->origin->pass,
                        element.node->origin->excerpt,
                        tracer.describe(element),
                        tracer.inputs_of(element),
                        element.node->origin->code};
  provenance.contributions_overlap = tracer.contributions_overlap();
  provenance.result.index = index;
  if (subject.kind == Syntax::Kind::name) provenance.result.name = subject.text;
  if (!provenance.result.name)
    provenance.result.name = text.substr(0, &subject == &root ? text.size() : text.rfind('['));
  tracer.locate(element, provenance);
  return provenance;
}

}  // namespace tapdbg
