#pragma once

#include <optional>
#include <unordered_map>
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

// The next training step, or a validation batch, run with every value kept, so that an element can be traced back.
class Inspection {
 public:
  // Keeps `roots`, which are nodes of `step`, and all that they are computed from.
  Inspection(Trainer& trainer, std::unique_ptr<StepGraph> step, const std::vector<Expr>& roots,
             int64_t validation_batch = 0);

  const StepGraph& step() const { return *program_->step; }
  const Dataset& dataset() const { return dataset_; }
  const std::vector<Expr>& nodes() const { return nodes_; }
  TensorView values(Expr node) const { return program_->outputs()[output_of_.at(node->id)]; }
  double value(Element element) const { return values(element.node).at(element.position); }

  // The elements of one input that an element is computed from.
  std::vector<int64_t> sources(Element element, size_t input) const;

 private:
  const Dataset& dataset_;
  std::vector<Expr> nodes_;
  std::unordered_map<size_t, size_t> output_of_;
  std::optional<Program> program_;
};

}  // namespace tapdbg
