#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "tapdbg/engine/trainer.h"
#include "tapdbg/graph/op.h"

namespace tapdbg::align {

// A weight, a running statistic or a buffer.
struct Stored {
  std::string name;
  Expr node;
  int64_t first = 0;     // The elements of a program's weights are numbered on from one weight to the next.
  bool trained = false;  // It follows a gradient.
  bool changed = false;  // The step changes it, by training or otherwise.
  bool buffer = false;

  std::span<float> values() const { return node->op->storage()->floats(); }
};

using Given = std::vector<std::pair<Expr, TensorView>>;

// A training step, seen as the nodes that lead to its losses, its named values and its running statistics.
class ForwardPass {
 public:
  ForwardPass(Trainer& trainer, StepVariant variant);

  Trainer& trainer() const { return trainer_; }
  StepGraph& step() const { return *program_.step; }
  const std::vector<Expr>& nodes() const { return nodes_; }  // Inputs come first.
  const std::vector<NamedExpr>& losses() const { return losses_; }
  const std::vector<std::pair<Name, Expr>>& named() const { return named_; }
  const std::vector<Stored>& weights() const { return weights_; }
  int64_t weight_elements() const { return weight_elements_; }
  size_t weight_holding(int64_t element) const;
  std::vector<float> all_weights() const;
  void set_weights(std::span<const float> all) const;

  // A node's place in nodes(), which is the same for batches of other sizes.
  size_t position(Expr node) const { return positions_.at(node->id); }
  // A weight that the step has updated already counts as a view of that weight. Inputs that are there only for
  // speed are left out: a packed factor, and the memory of a view that undoes a transpose.
  std::span<const Expr> inputs(Expr node) const;
  const std::vector<Expr>& consumers(Expr node) const { return consumers_[position(node)]; }
  // What comes anew with each step: a field of the batch, a draw, or a state that is carried over.
  bool is_source(Expr node) const;
  std::string source_name(Expr node) const;
  bool follows_source(Expr node) const { return follows_source_[position(node)]; }

  // Chooses what the two below compute. Neither changes a variable.
  void want(std::vector<Expr> outputs, Given given = {});
  void run_next_batch() { trainer_.dry_run(program_); }
  void run_as_filled() { program_.plan.run(trainer_.pool()); }
  const std::vector<TensorView>& outputs() const { return program_.plan.outputs(); }

  // Fills in the step's own counters and values, and as much of the program's first batch as fits, over and over.
  void fill_for_step(int64_t number) const;
  void fill_with_first_batch() const;

  // The rest need a run that wanted all of nodes().
  TensorView value(Expr node) const { return outputs()[position(node)]; }
  // The elements of an input that an element is computed from. Those of a choice are both.
  std::vector<int64_t> sources(Expr node, int64_t element, size_t input) const;
  // Whether an element is computed from one element of each input at most.
  bool is_pointwise(Expr node) const;
  // Whether it is a copy of one.
  bool only_moves(Expr node) const;

 private:
  std::vector<bool> find_weights();
  std::string target_name(Expr node) const;
  void collect(std::vector<Expr> pending);

  Trainer& trainer_;
  Program program_;
  std::vector<Expr> nodes_;
  std::vector<NamedExpr> losses_;
  std::vector<std::pair<Name, Expr>> named_;
  std::vector<Stored> weights_;
  int64_t weight_elements_ = 0;
  std::unordered_map<size_t, Expr> updated_;  // The weight, by the node of its new value.
  std::unordered_map<size_t, size_t> positions_;
  std::vector<std::vector<Expr>> consumers_;
  std::vector<bool> follows_source_;
};

}  // namespace tapdbg::align
