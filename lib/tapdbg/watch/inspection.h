#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "tapdbg/engine/trainer.h"

namespace tapdbg {

// One element of one node.
struct Element {
  Expr node;
  int64_t position = 0;
};

// The next training step, or a validation batch, run with every value kept, so that an element can be traced back.
class Inspection {
 public:
  // Keeps `roots`, which are nodes of `step`, and all that they are computed from.
  Inspection(Trainer& trainer, std::unique_ptr<StepGraph> step, const std::vector<Expr>& roots,
             int64_t validation_batch = 0);

  const StepGraph& step() const { return *program_->step; }
  const std::vector<Expr>& nodes() const { return nodes_; }
  TensorView values(Expr node) const { return program_->outputs()[output_of_.at(node->id)]; }
  double value(Element element) const { return values(element.node).at(element.position); }

  // The elements of one input that an element is computed from.
  std::vector<int64_t> sources(Element element, size_t input) const;

  // If the element belongs to one sample: that sample's `rows` value, and its place in the files.
  std::optional<std::pair<int64_t, Source>> row_of(Element element);
  // That sample's position in the batch, which is known without reading any file.
  std::optional<int64_t> sample_of(Element element);

 private:
  const Dataset& dataset_;
  std::vector<Expr> nodes_;
  std::unordered_map<size_t, size_t> output_of_;
  std::optional<Program> program_;
  std::map<std::pair<size_t, int64_t>, std::optional<int64_t>> samples_;
};

}  // namespace tapdbg
