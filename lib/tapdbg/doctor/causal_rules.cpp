// A prediction depends on nothing of what it is to predict.
#include <algorithm>
#include <iterator>
#include <numeric>

#include "tapdbg/doctor/examination.h"
#include "tapdbg/doctor/experiment.h"
#include "tapdbg/doctor/flow.h"
#include "tapdbg/doctor/rewrite.h"
#include "tapdbg/doctor/rule.h"
#include "tapdbg/graph/op.h"

namespace tapdbg {
namespace {

constexpr int64_t kMostTriedPositions = 8;
constexpr double kLeastMovedShare = 0.1;  // Of the predictions at one position.
constexpr double kOnePosition = 1.1;      // With room for elements that happen not to move.

// What the loss takes from the model, in the order of the targets. Of classes it is the score that the target picks,
// since they may be on any axis.
Expr in_order_of_targets(const LossComparison& comparison) {
  const int64_t targets = comparison.target.size();
  if (comparison.by_ids && comparison.meeting.size() == targets) return comparison.meeting;
  const Expr prediction = comparison.prediction;
  const bool fits = prediction.size() == targets ||
                    (prediction.rank() > 0 && prediction.size() == targets * prediction.shape().back());
  return fits ? prediction : Expr();
}

// For each of up to 32 positions, the share of its predictions that move with the input `ahead` entries later.
std::vector<double> shares_that_move(const Examination& exam, const LossComparison& comparison, const Shift& shift,
                                     int64_t ahead, const std::vector<int64_t>& positions) {
  const Expr predicted = in_order_of_targets(comparison);
  std::vector<Expr> held = exam.anatomy.shared;
  if (predicted == comparison.meeting)
    std::ranges::copy_if(predicted->inputs, std::back_inserter(held), [&](Expr a) { return exam.anatomy.is_data(a); });
  const auto disturb = [&](int run, size_t, Tensor& value) {
    take_next_entries(value, shift.axis, [&](int64_t entry) { return entry == positions[run] + ahead; });
  };
  const Influence influence(exam.trainer.pool(), {predicted}, {shift.input}, held, static_cast<int>(positions.size()),
                            disturb);
  const Experiment target(exam.trainer.pool(), {comparison.target}, {comparison.target});
  const int64_t width = predicted.size() / comparison.target.size();
  const int64_t inner = axis_view(shift.input.shape(), shift.axis).inner * width;
  std::vector<double> shares(positions.size());
  for (int64_t i = 0; i < predicted.size(); ++i) {
    const int64_t run = std::ranges::find(positions, i / inner % shift.targets) - positions.begin();
    const bool is_ignored = comparison.by_ids && target.original(0).view().at(i / width) < 0;
    if (run < std::ssize(positions) && !is_ignored) shares[run] += influence.moves(predicted)[i] >> run & 1U;
  }
  for (double& share : shares) share *= static_cast<double>(shift.targets) / static_cast<double>(predicted.size());
  return shares;
}

// Some of those whose target is in the input, from the last one back. A masked loss may leave out a prefix that
// looks ahead on purpose, so there only the last counts.
std::vector<int64_t> positions_to_try(const LossComparison& comparison, const Shift& shift) {
  const int64_t count = shift.input.shape()[shift.axis] - shift.shift;
  const int64_t tried = comparison.complete ? std::min<int64_t>(count, kMostTriedPositions) : 1;
  std::vector<int64_t> positions(tried);
  for (int64_t i = 0; i < tried; ++i) positions[i] = count - 1 - i * count / tried;
  return positions;
}

// A model that does not look ahead, and so predicts the next token, but is asked for the one that it has been given.
Hypotheses unshifted_target(const Examination& exam, const LossComparison& comparison, Shift shift) {
  const Expr input = shift.input;
  for (shift.axis = 0; shift.axis < input.rank(); ++shift.axis) {
    shift.targets = input.shape()[shift.axis];
    if (shift.targets > 1 && shares_that_move(exam, comparison, shift, 1, {shift.targets - 2})[0] > 0) return {};
  }
  const auto is_target_alone = [&](Expr node) {
    return exam.anatomy.is_data(node) && node->origin->code && !depends_on(comparison.prediction, {&node, 1});
  };
  const Expr made = start_of_chain(comparison.meeting, [&](Expr node) {
    return is_target_alone(node) && (node == comparison.target || depends_on(node, {&comparison.target, 1}) ||
                                     depends_on(comparison.target, {&node, 1}));
  });
  Hypothesis found = exam.fault_at(
      made, fmt::format("each target is the token of {} that its prediction is computed from", exam.name_of(input)),
      "shift the targets by one position: inputs tokens[:, :-1], and targets tokens[:, 1:]");
  const std::string rolled = fmt::format("roll(reshape($$, [-1, {}]), -1, axis=1)", input.shape().back());
  for (const Expr changed : {made, comparison.target}) {
    if (!exam.anatomy.is_data(changed) || depends_on(comparison.prediction, {&changed, 1})) continue;
    Shape shape = changed.shape();
    shape[0] = -1;
    found.remedies.push_back(
        rewrite_node(exam.config(), changed, fmt::format("reshape({}, {})", rolled, to_string(shape))));
  }
  return {found};
}

// What the input's last position reaches. The first run disturbs that position, and the second all.
class LastInfluence : public Influence {
 public:
  LastInfluence(const Examination& exam, Expr input, int64_t axis)
      : Influence(exam.trainer.pool(), fed_nodes(exam.anatomy), {input}, exam.anatomy.shared, 2,
                  [&](int run, size_t, Tensor& value) {
                    take_next_entries(value, axis,
                                      [&](int64_t entry) { return run == 1 || entry + 1 == input.shape()[axis]; });
                  }),
        length(input.shape()[axis]) {}

  // At how many positions' worth of a value's elements it arrives.
  double reach(Expr node) const {
    const auto moved_by = [&](uint32_t run) {
      return static_cast<double>(
          std::ranges::count_if(moves(node), [run](uint32_t runs) { return (runs & run) != 0; }));
    };
    return moved_by(1) * static_cast<double>(length) / std::max(1.0, moved_by(2));
  }

  // In a model that only looks back, it reaches no more than its own part of a value.
  bool spreads(Expr node) const { return reach(node) > kOnePosition; }

  // Whether it reaches only the last position, if element i has the position i / stride % length.
  bool stays_last(Expr node, int64_t stride) const {
    const std::vector<uint32_t>& all = moves(node);
    for (int64_t i = 0; i < std::ssize(all); ++i)
      if ((all[i] & 1U) != 0 && i / stride % length != length - 1) return false;
    return true;
  }

  // The axis that has the positions, if the elements are read in `shape`.
  std::optional<int64_t> position_axis(Expr node, const Shape& shape) const {
    return axis_that_holds(shape, length, [&](int64_t stride) { return stays_last(node, stride); });
  }

  const int64_t length;
};

// A reshape that cuts the axis of the positions in pieces, where a transpose was meant.
std::optional<Hypothesis> scrambled_positions(const Examination& exam, const LastInfluence& last, Expr later,
                                              const std::string& evidence) {
  for (const Expr node : exam.anatomy.nodes) {
    if (!node->op->is_view() || !exam.anatomy.is_fed(node) || node->origin->excerpt.empty()) continue;
    const Shape& from = node->inputs[0].shape();
    const Shape& to = node.shape();
    if (std::ranges::count(to, last.length) == 0 || last.position_axis(node, to)) continue;
    const std::optional<int64_t> axis = last.position_axis(node, from);
    if (!axis || !depends_on(later, {&node, 1})) continue;
    Hypothesis found = exam.fault_at(
        node, fmt::format("{}: a reshape from {} to {} mixes the positions", evidence, to_string(from), to_string(to)),
        kTransposeAdvice);
    for (int64_t meant = 1; meant < node.rank(); ++meant) {
      if (to[meant] != last.length) continue;
      Shape shape = to;
      shape[0] = -1;
      std::rotate(shape.begin() + 1, shape.begin() + meant, shape.begin() + meant + 1);
      found.remedies.push_back(rewrite_node(
          exam.config(), node,
          fmt::format("moveaxis(reshape(moveaxis($0, {}, 1), {}), 1, {})", *axis, to_string(shape), meant)));
    }
    return found;
  }
  return std::nullopt;
}

// Whether `product` multiplies by these weights, with nothing but dropout and reshapes between them.
bool weighs_values(Expr weights, Expr product) {
  if (product->op->family() != Op::Family::matrix_product) return false;
  Expr node = product->inputs[0];
  while (node != weights && (node->op->is_view() || node->op->map())) node = node->inputs[0];
  return node == weights;
}

Hypothesis unmasked_attention(const Examination& exam, const LastInfluence& last, Expr softmax,
                              const std::string& evidence) {
  const auto is_part = [&](Expr node) { return node->origin == softmax->origin; };
  const Expr scores = start_of_chain(softmax, is_part)->inputs[0];
  const Expr weights = *std::find_if(exam.anatomy.nodes.rbegin(), exam.anatomy.nodes.rend(), is_part);
  // The last position reaches only its own query's scores, so they are masked, and yet the softmax passes it on.
  if (last.stays_last(scores, last.length) && !last.stays_last(weights, last.length)) {
    Hypothesis found = exam.fault_at(softmax, evidence + ": attention's softmax runs over the queries",
                                     "take it over the keys, as with dim=-1 or axis=-1");
    found.remedies = {rewrite_node(exam.config(), softmax, "softmax($0, axis=-1)")};
    return found;
  }
  Hypothesis found = exam.fault_at(scores, evidence,
                                   "set the scores of later positions to -inf before the softmax, as is_causal=True or "
                                   "use_causal_mask=True does");
  found.remedies = {
      rewrite_node(exam.config(), softmax, fmt::format("softmax(where(tri({}), $0, -1e9), axis=-1)", last.length))};
  return found;
}

// A window that is centred on each position looks only back if its results come later, as padding on the left has them.
std::vector<Remedy> delays(const Examination& exam, const LastInfluence& last, Expr window) {
  const Expr result = *std::find_if(exam.anatomy.nodes.rbegin(), exam.anatomy.nodes.rend(),
                                    [&](Expr node) { return node->origin == window->origin; });
  std::vector<Remedy> remedies;
  for (int64_t axis = 0; axis < result.rank(); ++axis) {
    if (result.shape()[axis] != last.length) continue;
    const int64_t inner = axis_view(result.shape(), axis).inner;
    int64_t ahead = 0;
    for (int64_t i = 0; i < std::ssize(last.moves(result)); ++i)
      if ((last.moves(result)[i] & 1U) != 0) ahead = std::max(ahead, last.length - 1 - i / inner % last.length);
    if (ahead == 0 || ahead == last.length - 1) continue;
    Shape shape(result.rank(), 1);
    shape[axis] = last.length;
    remedies.push_back(rewrite_node(exam.config(), window,
                                    fmt::format("roll($$, {0}, axis={1}) * reshape(arange({2}) >= {0}, {3})", ahead,
                                                axis, last.length, to_string(shape))));
  }
  return remedies;
}

Hypothesis look_ahead(const Examination& exam, const LossComparison& comparison, const Shift& shift, double share) {
  const std::string evidence = fmt::format(
      "the targets are later entries of {}, and {} of the predictions move when the entry that they are to predict is "
      "changed",
      exam.name_of(shift.input), percent(share));
  if (shift.targets == 1) return exam.fault_at(shift.input, evidence, "end the input before the target");
  const LastInfluence last(exam, shift.input, shift.axis);
  const auto spreads = [&](Expr node) { return exam.anatomy.is_learned(node) && last.spreads(node); };
  const Expr start = start_of_chain(comparison.prediction, spreads);
  if (std::optional<Hypothesis> found = scrambled_positions(exam, last, start, evidence)) return *found;
  // Scores that are masked with 0 hide the later keys, but not their values.
  const auto attention = std::ranges::find_if(exam.anatomy.nodes, [&](Expr node) {
    return node->origin->op == "softmax" && node.rank() > 2 && node.shape().back() == last.length &&
           exam.anatomy.precedes_product(node) &&
           (spreads(node) ? depends_on(node, {&start, 1}) : weighs_values(node, start));
  });
  Hypothesis found =
      attention != exam.anatomy.nodes.end()
          ? unmasked_attention(exam, last, *attention, evidence)
          : exam.fault_at(start, evidence,
                          "let each position read only earlier ones: pad on the left alone, and run in one direction");
  if (const LayerOutline* layer = exam.layer_of(start))
    found.remedies = {{layer->key + ".use_causal_mask=true"}, {layer->key + ".padding=causal"}};
  else if (found.remedies.empty())
    found.remedies = delays(exam, last, start);
  return found;
}

Hypotheses visible_target(const Examination& exam) {
  for (const LossComparison& comparison : exam.anatomy.comparisons) {
    if (!in_order_of_targets(comparison)) continue;
    const std::optional<Shift> shift = find_shift(exam, comparison);
    if (!shift) continue;
    // Amounts that equal the input are an autoencoder's.
    if (shift->shift == 0) return comparison.by_ids ? unshifted_target(exam, comparison, *shift) : Hypotheses();
    const std::vector<double> shares =
        shares_that_move(exam, comparison, *shift, shift->shift, positions_to_try(comparison, *shift));
    const double share = std::accumulate(shares.begin(), shares.end(), 0.0) / static_cast<double>(shares.size());
    if (std::ranges::max(shares) > kLeastMovedShare) return {look_ahead(exam, comparison, *shift, share)};
  }
  return {};
}

}  // namespace

std::vector<StepRule> causal_rules() { return {{"visible-target", visible_target}}; }

}  // namespace tapdbg
