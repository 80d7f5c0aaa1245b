// What a prediction depends on: its own sample, and nothing of what it is to predict.
#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "tapdbg/doctor/examination.h"
#include "tapdbg/doctor/experiment.h"
#include "tapdbg/doctor/rewrite.h"
#include "tapdbg/doctor/rule.h"
#include "tapdbg/graph/op.h"

namespace tapdbg {
namespace {

// Gives the chosen entries of an axis the values of the next entry: other data, but valid.
void take_next_entries(Tensor& tensor, int64_t axis, const std::function<bool(int64_t)>& chosen) {
  const Tensor before = tensor;
  const auto [outer, length, inner] = axis_view(tensor.shape(), axis);
  for (int64_t block = 0; block < outer; ++block)
    for (int64_t entry = 0; entry < length; ++entry)
      if (chosen(entry))
        std::ranges::copy(before.view().floats().subspan((block * length + (entry + 1) % length) * inner, inner),
                          tensor.floats().begin() + (block * length + entry) * inner);
}

std::vector<Expr> fed_nodes(const Anatomy& anatomy) {
  std::vector<Expr> nodes = anatomy.nodes;
  std::erase_if(nodes, [&](Expr node) { return !anatomy.is_fed(node); });
  return nodes;
}

// The earliest node of an unbroken chain that ends in `node`, and of which `holds` is true.
Expr start_of_chain(Expr node, const std::function<bool(Expr)>& holds) {
  for (;;) {
    const auto earlier = std::ranges::find_if(node->inputs, holds);
    if (earlier == node->inputs.end()) return node;
    node = *earlier;
  }
}

// A target that is an input of the model, `shift` entries further along an axis.
struct Shift {
  Expr input;
  int64_t axis;
  int64_t shift;
  int64_t targets;  // Along that axis.
};

bool is_shifted(const Tensor& input, const Tensor& target, const Shift& shift) {
  const auto [outer, length, inner] = axis_view(input.shape(), shift.axis);
  std::map<double, int64_t> counts;
  int64_t compared = 0;
  for (int64_t i = 0; i < target.size(); ++i) {
    const int64_t entry = i / inner % shift.targets + shift.shift;
    const double value = target.view().at(i);
    if (entry >= length) continue;
    const double seen = input.view().at((i / inner / shift.targets * length + entry) * inner + i % inner);
    if (value != seen && (value >= 0 || value != std::floor(value))) return false;  // Ids below 0 are ignored ones.
    if (value != seen) continue;
    ++counts[value];
    ++compared;
  }
  // Values that hardly vary agree by chance.
  return compared >= 8 && std::ranges::none_of(counts, [&](const auto& each) { return compared - each.second < 6; });
}

std::optional<Shift> find_shift(const Examination& exam, const LossComparison& comparison) {
  std::vector<Expr> wanted{comparison.target};
  for (const Expr node : exam.anatomy.nodes)
    if (exam.anatomy.is_data(node) && node.rank() > 1 && node.dtype() == DType::float32 &&
        exam.anatomy.precedes_product(node))
      wanted.push_back(node);
  const Experiment values(exam.trainer.pool(), wanted, wanted);
  for (size_t i = wanted.size(); i-- > 1;) {
    for (int64_t axis = wanted[i].rank(); axis-- > 0;) {
      const int64_t length = wanted[i].shape()[axis];
      const int64_t others = wanted[i].size() / std::max<int64_t>(length, 1);
      if (length < 2 || others == 0 || comparison.target.size() % others != 0) continue;
      const int64_t targets = comparison.target.size() / others;
      // A table's column that copies the target is a matter of its data.
      const bool ends_window = targets == 1 && (exam.trial.outline.scripted || wanted[i].rank() > 2);
      if (targets > length || (targets < length - 1 && !ends_window)) continue;
      for (const int64_t shift : {ends_window ? length - 1 : 1, int64_t{0}})
        if ((shift > 0 || targets == length) &&
            is_shifted(values.original(i), values.original(0), {{}, axis, shift, targets}))
          return Shift{wanted[i], axis, shift, targets};
    }
  }
  return std::nullopt;
}

// Which samples each element depends on. For each bit of a sample's number, one run disturbs the samples that have
// it, and the next those that lack it.
class SampleInfluence : public Influence {
 public:
  SampleInfluence(const Examination& exam, const std::vector<Expr>& watched)
      : Influence(exam.trainer.pool(), watched, exam.anatomy.inputs, exam.anatomy.shared,
                  2 * std::min(16, static_cast<int>(std::bit_width<uint64_t>(exam.step.variant.batch_size - 1))),
                  [](int run, size_t, Tensor& field) {
                    take_next_entries(field, 0, [run](int64_t sample) { return (sample >> run / 2 & 1) != run % 2; });
                  }) {}

  static bool is_mixed(uint32_t runs) { return (runs & runs >> 1 & kFirstOfPairs) != 0; }
  double mixed_share(Expr node) const {
    return static_cast<double>(std::ranges::count_if(moves(node), is_mixed)) /
           static_cast<double>(std::max<int64_t>(1, node.size()));
  }

  // The axis that has the samples in their order, alone or merged with others, if the elements are read in `shape`.
  std::optional<int64_t> batch_axis(Expr node, const Shape& shape, int64_t samples) const {
    int64_t stride = node.size();
    for (int64_t axis = 0; axis < std::ssize(shape) && stride > 0; ++axis) {
      stride /= shape[axis];
      for (int64_t each = 1; each * samples <= shape[axis]; ++each)
        if (shape[axis] % (each * samples) == 0 && follows_samples(node, stride * each, samples)) return axis;
    }
    return std::nullopt;
  }

  // Whether element i belongs to the sample i / stride % samples, as far as it moved at all.
  bool follows_samples(Expr node, int64_t stride, int64_t samples) const {
    const std::vector<uint32_t>& all = moves(node);
    for (int64_t i = 0; i < std::ssize(all); ++i)
      for (uint32_t runs = all[i]; runs != 0; runs &= runs - 1)
        if (const int run = std::countr_zero(runs); (i / stride % samples >> run / 2 & 1) == run % 2) return false;
    return true;
  }

 private:
  static constexpr uint32_t kFirstOfPairs = 0x55555555;
};

// A reshape that cuts the batch axis in pieces, where a transpose was meant.
std::optional<Hypothesis> scrambling_reshape(const Examination& exam, const SampleInfluence& influence, Expr later) {
  const int64_t samples = exam.step.variant.batch_size;
  for (const Expr node : exam.anatomy.nodes) {
    if (!node->op->is_view() || !exam.anatomy.is_fed(node) || node->origin->excerpt.empty()) continue;
    const Shape& from = node->inputs[0].shape();
    if (from == node.shape() || influence.batch_axis(node, node.shape(), samples)) continue;
    const std::optional<int64_t> axis = influence.batch_axis(node, from, samples);
    if (!axis || !depends_on(later, {&node, 1})) continue;
    Hypothesis found =
        exam.fault_at(node,
                      fmt::format("a reshape from {} to {} puts the values of one sample among those of others",
                                  to_string(from), to_string(node.shape())),
                      "move the axes with transpose or permute; reshape and view keep the order of the elements");
    std::vector<int64_t> order(from.size());
    std::iota(order.begin(), order.end(), 0);
    while (order.size() <= 5 && std::ranges::next_permutation(order).found)
      if (std::ranges::equal(order, node.shape(), {}, [&](int64_t each) { return from[each]; }))
        found.remedies.push_back(rewrite_node(exam.config(), node, fmt::format("transpose($0, {})", to_string(order))));
    if (found.remedies.empty())
      found.remedies.push_back(rewrite_node(exam.config(), node, fmt::format("$o(moveaxis($0, {}, 0), $1)", *axis)));
    return found;
  }
  return std::nullopt;
}

// Of listed batches it is a guess which axis is the batch. Sequences that have their time first look the same.
bool may_have_time_first(const Examination& exam, Expr output) {
  const int64_t samples = exam.step.variant.batch_size;
  const Shape& shape = exam.anatomy.inputs[0].shape();
  if (!exam.trial.spec.data->batches || shape.size() < 2 || shape[1] == 1) return false;
  if (exam.anatomy.comparisons.empty()) return output.shape()[0] != samples || output.rank() > 2 || shape[1] == samples;
  const LossComparison& comparison = exam.anatomy.comparisons.back();
  if (const std::optional<Shift> shift = find_shift(exam, comparison))
    if (shift->shift > 0 && shift->input.shape()[0] == samples) return shift->axis == 0;
  const int64_t targets = comparison.target.size();
  return targets % (samples * shape[1]) == 0 || (targets == shape[1] && targets != samples);
}

std::optional<Hypothesis> cause_of_mixing(const Examination& exam, Expr output) {
  const Anatomy& anatomy = exam.anatomy;
  const SampleInfluence influence(exam, fed_nodes(anatomy));
  const Expr start = start_of_chain(output, [&](Expr node) { return influence.mixed_share(node) > 0; });
  const std::string& op = start->origin->op;
  const bool is_softmax = op.ends_with("softmax");
  // Data that is mixed on purpose, the edges of a graph, and pairs that the loss is about.
  const auto is_given = [&](Expr input) { return !anatomy.is_learned(input) && input.size() > 1; };
  const bool follows_data =
      !start->op->map() && start->inputs.size() > 1 && std::ranges::any_of(start->inputs, is_given);
  const bool is_meant = anatomy.is_data(start) || follows_data || !anatomy.precedes_product(start);
  if (!is_softmax && may_have_time_first(exam, output)) return std::nullopt;
  if (std::optional<Hypothesis> found = scrambling_reshape(exam, influence, start)) return found;
  if (!is_softmax && is_meant) return std::nullopt;
  Hypothesis found = exam.fault_at(
      start,
      fmt::format("{} of the outputs move when other samples of the batch are changed: {} runs along the batch axis",
                  percent(influence.mixed_share(output)), is_softmax ? op : "an operation of " + exam.name_of(start)),
      is_softmax ? "take it over the classes, as with dim=-1 or axis=-1"
                 : "give it the axes in the order that it expects: batch_first=True, or another dim or axis");
  if (const LayerOutline* layer = exam.layer_of(start); layer != nullptr && is_softmax)
    found.remedies = {{layer->key + (layer->type == "softmax" ? ".axis=-1" : ".activation.axis=-1")}};
  for (const int axis : {-1, 1})
    if ((is_softmax || start->inputs.size() == 1) && (axis < 0 || start->inputs[0].rank() > 2))
      found.remedies.push_back(rewrite_node(exam.config(), start, fmt::format("$o($0, axis={})", axis)));
  return found;
}

// The loss may pair each target with the output of another sample, although no output depends on two.
std::optional<Hypothesis> misplaced_outputs(const Examination& exam, const SampleInfluence& outputs,
                                            const LossComparison& comparison) {
  const int64_t samples = exam.step.variant.batch_size;
  const Expr prediction = comparison.prediction;
  if (prediction.size() % samples != 0 || outputs.batch_axis(prediction, prediction.shape(), samples))
    return std::nullopt;
  if (may_have_time_first(exam, prediction)) return std::nullopt;
  return scrambling_reshape(exam, SampleInfluence(exam, fed_nodes(exam.anatomy)), prediction);
}

Hypotheses mixed_samples(const Examination& exam) {
  const Anatomy& anatomy = exam.anatomy;
  if (exam.step.variant.batch_size < 2 || anatomy.inputs.empty()) return {};
  std::vector<Expr> outputs;
  for (const LossComparison& comparison : anatomy.comparisons) outputs.push_back(comparison.prediction);
  std::ranges::copy_if(anatomy.nodes, std::back_inserter(outputs),
                       [&](Expr node) { return anatomy.is_head(node) && node->origin->pass == Pass::forward; });
  std::erase_if(outputs, [&](Expr node) { return node.size() < exam.step.variant.batch_size; });
  if (outputs.empty()) return {};
  const SampleInfluence influence(exam, outputs);
  for (const Expr output : outputs)
    if (influence.mixed_share(output) > 0.05)
      if (std::optional<Hypothesis> found = cause_of_mixing(exam, output)) return {*found};
  if (const LossComparison* graded = anatomy.graded();
      graded != nullptr && influence.mixed_share(graded->prediction) == 0)
    if (std::optional<Hypothesis> found = misplaced_outputs(exam, influence, *graded)) return {*found};
  return {};
}

// The first run disturbs the last position of the input, and the second all.
Influence influence_of_last(const Examination& exam, const std::vector<Expr>& watched, Expr input, int64_t axis) {
  const auto disturb = [&](int run, size_t, Tensor& value) {
    take_next_entries(value, axis, [&](int64_t entry) { return run == 1 || entry + 1 == input.shape()[axis]; });
  };
  return {exam.trainer.pool(), watched, {input}, exam.anatomy.shared, 2, disturb};
}

// The share of the predictions for one position that move with the input's last.
double share_that_sees_last(const Examination& exam, const LossComparison& comparison, const Shift& shift,
                            int64_t position) {
  const Expr prediction = comparison.prediction;
  const Influence influence = influence_of_last(exam, {prediction}, shift.input, shift.axis);
  const int64_t inner =
      axis_view(shift.input.shape(), shift.axis).inner * (prediction.size() / comparison.target.size());
  double moved = 0;
  for (int64_t i = 0; i < prediction.size(); ++i)
    if (i / inner % shift.targets == position) moved += influence.moves(prediction)[i] & 1U;
  return moved * static_cast<double>(shift.targets) / static_cast<double>(prediction.size());
}

// A model that does not look ahead, and so predicts the next token, but is asked for the one that it has been given.
Hypotheses unshifted_target(const Examination& exam, const LossComparison& comparison, Shift shift) {
  const Expr input = shift.input;
  for (shift.axis = 0; shift.axis < input.rank(); ++shift.axis) {
    shift.targets = input.shape()[shift.axis];
    if (shift.targets > 1 && share_that_sees_last(exam, comparison, shift, shift.targets - 2) > 0) return {};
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
  const Expr changed = exam.anatomy.is_data(made) ? made : comparison.target;
  Shape shape = changed.shape();
  shape[0] = -1;
  if (!depends_on(comparison.prediction, {&changed, 1}))
    found.remedies = {rewrite_node(exam.config(), changed, fmt::format("reshape({}, {})", rolled, to_string(shape)))};
  return {found};
}

Hypothesis look_ahead(const Examination& exam, const LossComparison& comparison, const Shift& shift, double share) {
  const Influence influence = influence_of_last(exam, fed_nodes(exam.anatomy), shift.input, shift.axis);
  const int64_t length = shift.input.shape()[shift.axis];
  // In a model that only looks back, the last position reaches no more than its own part of a value.
  const auto spreads = [&](Expr node) {
    const auto moved_by = [&](uint32_t run) {
      return std::ranges::count_if(influence.moves(node), [run](uint32_t runs) { return (runs & run) != 0; });
    };
    return exam.anatomy.is_learned(node) && 10 * moved_by(1) * length > 11 * moved_by(2);
  };
  const Expr start = start_of_chain(comparison.prediction, spreads);
  const auto attention = std::ranges::find_if(exam.anatomy.nodes, [&](Expr node) {
    return node->origin->op == "softmax" && node.rank() > 2 && node.shape().back() == length && spreads(node) &&
           exam.anatomy.precedes_product(node) && depends_on(node, {&start, 1});
  });
  const bool attends = attention != exam.anatomy.nodes.end();
  Hypothesis found = exam.fault_at(
      shift.targets == 1 ? shift.input
      : attends          ? (*attention)->inputs[0]
                         : start,
      fmt::format("the targets are later entries of {}, and {} of the predictions move when the entry that they are "
                  "to predict is changed",
                  exam.name_of(shift.input), percent(share)),
      shift.targets == 1 ? "end the input before the target"
      : attends          ? "mask the later positions before the softmax, as is_causal=True or use_causal_mask=True does"
                         : "let each position read only earlier ones: pad on the left alone, and run in one direction");
  if (const LayerOutline* layer = exam.layer_of(start)) {
    found.remedies = {{layer->key + ".use_causal_mask=true"}, {layer->key + ".padding=causal"}};
  } else if (attends) {
    found.remedies = {
        rewrite_node(exam.config(), *attention, fmt::format("softmax(where(tri({}), $0, -1e9), axis=-1)", length))};
  }
  return found;
}

Hypotheses visible_target(const Examination& exam) {
  for (const LossComparison& comparison : exam.anatomy.comparisons) {
    const int64_t width = comparison.prediction.size() / comparison.target.size();
    if (comparison.prediction.size() != width * comparison.target.size() ||
        (width > 1 && comparison.prediction.shape().back() != width))
      continue;
    const std::optional<Shift> shift = find_shift(exam, comparison);
    if (!shift) continue;
    // Amounts that equal the input are an autoencoder's.
    if (shift->shift == 0) return comparison.by_ids ? unshifted_target(exam, comparison, *shift) : Hypotheses();
    const int64_t position = shift->input.shape()[shift->axis] - 1 - shift->shift;
    if (const double share = share_that_sees_last(exam, comparison, *shift, position); share > 0.1)
      return {look_ahead(exam, comparison, *shift, share)};
  }
  return {};
}

}  // namespace

std::vector<StepRule> flow_rules() { return {{"mixed-samples", mixed_samples}, {"visible-target", visible_target}}; }

}  // namespace tapdbg
