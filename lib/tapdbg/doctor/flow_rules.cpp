// A prediction depends on its own sample alone, and on more of it than the first position.
#include <algorithm>
#include <bit>
#include <numeric>

#include "tapdbg/doctor/examination.h"
#include "tapdbg/doctor/experiment.h"
#include "tapdbg/doctor/flow.h"
#include "tapdbg/doctor/rewrite.h"
#include "tapdbg/doctor/rule.h"
#include "tapdbg/graph/op.h"

namespace tapdbg {
namespace {

constexpr size_t kMostPermutedAxes = 5;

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
    return axis_that_holds(shape, samples, [&](int64_t stride) { return follows_samples(node, stride, samples); });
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
                      kTransposeAdvice);
    std::vector<int64_t> order(from.size());
    std::iota(order.begin(), order.end(), 0);
    while (order.size() <= kMostPermutedAxes && std::ranges::next_permutation(order).found)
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
  if (const std::optional<Shift> shift = find_shift(exam, comparison); shift && shift->shift > 0) {
    const Shape& read = shift->input.shape();
    if (read[0] == samples) return shift->axis == 0;
    // The step itself cuts inputs and targets from one sequence, as in tokens[:-1] and tokens[1:].
    if (shift->axis == 0 && read[0] + shift->shift == samples && read[1] == shape[1]) return true;
  }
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
  const bool has_classes = start->inputs[0].size() > exam.step.variant.batch_size;
  Hypothesis found = exam.fault_at(
      start,
      fmt::format("{} of the outputs move when other samples of the batch are changed: {} runs along the batch axis",
                  percent(influence.mixed_share(output)), is_softmax ? op : "an operation of " + exam.name_of(start)),
      is_softmax && !has_classes ? kSingleOutputAdvice
      : is_softmax               ? "take it over the classes or the positions, as with dim=-1 or dim=1"
                   : "give it the axes in the order that it expects: batch_first=True, or another dim or axis");
  if (const LayerOutline* layer = exam.layer_of(start); layer != nullptr && is_softmax)
    found.remedies = {{layer->key + (layer->type == "softmax" ? ".axis=-1" : ".activation.axis=-1")}};
  const char* keeps = !is_softmax && start.rank() == start->inputs[0].rank() && start.size() < start->inputs[0].size()
                          ? ", keepdims=true"
                          : "";
  for (const int axis : {-1, 1})
    if ((is_softmax || start->inputs.size() == 1) && (axis < 0 || start->inputs[0].rank() > 2))
      found.remedies.push_back(rewrite_node(exam.config(), start, fmt::format("$o($0, axis={}{})", axis, keeps)));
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

std::vector<Expr> predictions_of(const Anatomy& anatomy) {
  std::vector<Expr> predictions(anatomy.comparisons.size());
  std::ranges::transform(anatomy.comparisons, predictions.begin(), &LossComparison::prediction);
  return predictions;
}

Hypotheses mixed_samples(const Examination& exam) {
  constexpr double kLeastMixedShare = 0.05;
  const Anatomy& anatomy = exam.anatomy;
  if (exam.step.variant.batch_size < 2 || anatomy.inputs.empty()) return {};
  std::vector<Expr> outputs = predictions_of(anatomy);
  std::ranges::copy_if(anatomy.nodes, std::back_inserter(outputs),
                       [&](Expr node) { return anatomy.is_head(node) && node->origin->pass == Pass::forward; });
  std::erase_if(outputs, [&](Expr node) { return node.size() < exam.step.variant.batch_size; });
  if (outputs.empty()) return {};
  const SampleInfluence influence(exam, outputs);
  for (const Expr output : outputs)
    if (influence.mixed_share(output) > kLeastMixedShare)
      if (std::optional<Hypothesis> found = cause_of_mixing(exam, output)) return {*found};
  if (const LossComparison* graded = anatomy.graded();
      graded != nullptr && influence.mixed_share(graded->prediction) == 0)
    if (std::optional<Hypothesis> found = misplaced_outputs(exam, influence, *graded)) return {*found};
  return {};
}

// What moves with the entries after the first along axis 0, with those along axis 1, and with all.
class LaterInfluence : public Influence {
 public:
  static constexpr int kAll = 2;

  LaterInfluence(const Examination& exam, const std::vector<Expr>& watched, Expr input)
      : Influence(exam.trainer.pool(), watched, {input}, {}, kAll + 1, [](int run, size_t, Tensor& value) {
          take_next_entries(value, run % kAll, [run](int64_t entry) { return entry > 0 || run == kAll; });
        }) {}

  bool reaches(Expr node, int run) const {
    return std::ranges::any_of(moves(node), [run](uint32_t runs) { return (runs >> run & 1U) != 0; });
  }
};

// The last subscript that drops what the model has made of the later positions.
Hypotheses picked_first(const Examination& exam, Expr input, int axis) {
  const std::vector<Expr> nodes = fed_nodes(exam.anatomy);
  const LaterInfluence later(exam, nodes, input);
  const auto pick = std::find_if(nodes.rbegin(), nodes.rend(), [&](Expr node) {
    return node->origin->op == "[]" && exam.anatomy.is_activity(node) && !later.reaches(node, axis) &&
           later.reaches(node->inputs[0], axis);
  });
  if (pick == nodes.rend()) return {};
  const int64_t length = input.shape()[axis];
  Hypothesis found = exam.fault_at(
      *pick,
      fmt::format("the model works through {} positions of {}, and no prediction depends on any but the first", length,
                  exam.name_of(input)),
      "take the last position, as with [:, -1], or the mean over all");
  const auto is_part = [&](Expr node) { return node->origin == (*pick)->origin; };
  const Shape& shape = start_of_chain(*pick, is_part)->inputs[0].shape();
  for (size_t each = 0; each < shape.size(); ++each)
    if (shape[each] == length)
      found.remedies.push_back(
          rewrite_node(exam.config(), *pick, fmt::format("take($0, {}, axis={})", length - 1, each)));
  return {found};
}

Hypotheses unread_input(const Examination& exam) {
  const std::vector<Expr> predictions = predictions_of(exam.anatomy);
  for (const Expr input : predictions.empty() ? std::vector<Expr>() : exam.anatomy.inputs) {
    if (input.rank() < 2) continue;
    const LaterInfluence later(exam, predictions, input);
    const auto counts = [&](int run) {
      return std::ranges::any_of(predictions, [&](Expr prediction) { return later.reaches(prediction, run); });
    };
    for (const int axis : {1, 0})
      if (input.shape()[axis] > 1 && counts(LaterInfluence::kAll) && !counts(axis))
        if (Hypotheses found = picked_first(exam, input, axis); !found.empty()) return found;
  }
  return {};
}

}  // namespace

std::vector<StepRule> flow_rules() { return {{"mixed-samples", mixed_samples}, {"unread-input", unread_input}}; }

}  // namespace tapdbg
