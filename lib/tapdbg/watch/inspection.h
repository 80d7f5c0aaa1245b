#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "tapdbg/engine/trainer.h"

namespace tapdbg {

// One element of one node.
struct Element {
  Expr node;
  int64_t position = 0;

  bool operator==(const Element&) const = default;
  struct Hash {
    size_t operator()(const Element& element) const { return element.node->id * 0x9e3779b97f4a7c15 + element.position; }
  };
};

// The next training step, or a validation batch, run so that an element can be traced back. Most values of a step are
// element-wise or transposed, and would take several times its memory. Those are not kept: an element is computed when
// it is asked for.
class Inspection {
 public:
  // Has `roots`, which are nodes of `step`, and all that they are computed from.
  Inspection(Trainer& trainer, std::unique_ptr<StepGraph> step, const std::vector<Expr>& roots,
             int64_t validation_batch = 0);

  const StepGraph& step() const { return *program_->step; }
  const Dataset& dataset() const { return dataset_; }
  const std::vector<Expr>& nodes() const { return nodes_; }
  double value(Element element) const;
  // A whole value, which is kept from then on.
  TensorView values(Expr node) const;

  // The elements of one input that an element is computed from.
  std::vector<int64_t> sources(Element element, size_t input) const;

 private:
  const Dataset& dataset_;
  std::vector<Expr> nodes_;
  std::optional<Program> program_;
  mutable std::vector<const void*> kept_;  // By node, but for views.
  mutable std::deque<Tensor> recomputed_;
};

}  // namespace tapdbg
