#pragma once

#include <functional>
#include <initializer_list>
#include <vector>

#include "tapdbg/kernels/map.h"
#include "tapdbg/nn/step_graph.h"
#include "tapdbg/nn/step_spec.h"

namespace tapdbg {

// A place where a loss sets what a model computed against data.
struct LossComparison {
  Expr loss;
  Expr meeting;     // The first node that reads both.
  Expr total;       // The first single number that is made of it.
  Expr prediction;  // The last node that holds all that the loss takes from the model, and nothing of the target.
  Expr target;      // Likewise.
  // What stands behind the prediction's softmax or sigmoid, or else the last layer's output. A larger score says more
  // of its class. Nothing if the prediction is of another kind, such as a distance.
  Expr scores;
  bool by_ids = false;    // The target picks one of several scores.
  bool complete = false;  // No mask, reward or second output has a part in it.

  bool subtracts() const;
  // What to grade: the amounts themselves, or the scores of classes.
  Expr output() const { return subtracts() || !scores ? prediction : scores; }
};

// A mean or a variance of the batch, and the variable that takes its place in inference.
struct RunningStatistic {
  Expr of_batch;
  Expr variable;
};

// The parts of a step, as its graph shows them. A script names none of them.
class Anatomy {
 public:
  Anatomy(const StepGraph& step, const StepSpec& spec);

  bool in_loss(Expr node) const { return facts(node).in_loss; }
  bool is_fed(Expr node) const { return facts(node).fields != 0; }  // It is computed from the batch.
  bool is_learned(Expr node) const { return facts(node).learned; }  // It is computed from a weight.
  bool is_data(Expr node) const { return is_fed(node) && !is_learned(node); }
  bool is_activity(Expr node) const { return is_fed(node) && is_learned(node); }
  bool gets_gradient(Expr node) const { return facts(node).gets_gradient; }
  // It lies between the last weights and the loss.
  bool in_tail(Expr node) const { return in_loss(node) && is_activity(node) && !facts(node).in_model; }
  bool is_head(Expr node) const { return facts(node).is_head; }  // What the tail starts from.
  // On its way to the loss it is multiplied by a matrix of weights.
  bool precedes_product(Expr node) const { return facts(node).precedes_product; }

  // The comparison by which to grade the run. Null if there is none.
  const LossComparison* graded() const;

  std::vector<Expr> losses;
  std::vector<Expr> nodes;   // All that the losses are computed from, inputs first.
  std::vector<Expr> inputs;  // The fields that the first layers read.
  std::vector<LossComparison> comparisons;
  // What a normalization takes from the whole batch, and weights that the step has already updated. Every sample
  // depends on these by design.
  std::vector<Expr> shared;
  std::vector<RunningStatistic> running_statistics;

 private:
  struct Facts {
    uint64_t fields = 0;  // A bit for each that it is computed from.
    uint64_t heads = 0;   // Likewise, in the tail.
    bool learned = false;
    bool in_loss = false;
    bool gets_gradient = false;
    bool in_model = false;
    bool is_head = false;
    bool precedes_product = false;
  };

  // Nodes that were added later have none.
  Facts facts(Expr node) const { return node->id < facts_.size() ? facts_[node->id] : Facts(); }
  bool applies_weight(Expr node) const;
  void trace_forward(const StepGraph& step);
  void trace_backward();
  void find_heads_and_inputs(const StepGraph& step);
  void find_shared();
  void find_running_statistics(const StepGraph& step);
  void add_comparison(LossComparison found);
  void compare(Expr meeting, Expr model_side, Expr data_side);
  Expr scores_behind(Expr prediction) const;

  std::vector<Facts> facts_;  // By node.
};

// The same values with a row for each sample, and the classes of an output last. Nothing if they cannot be so arranged.
Expr target_by_sample(const LossComparison& comparison, int64_t samples);
Expr output_by_sample(const LossComparison& comparison, int64_t samples);

// Whether it only picks or reorders the elements of its one input.
bool rearranges(Expr node);
bool passes_gradient(Expr node, size_t input);
bool is_any_of(Expr node, std::initializer_list<Map> maps);
bool is_probability(Expr node);  // The result of a softmax or a sigmoid.

}  // namespace tapdbg
