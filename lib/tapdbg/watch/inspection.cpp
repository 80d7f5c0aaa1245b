#include "tapdbg/watch/inspection.h"

#include "tapdbg/graph/op.h"

namespace tapdbg {

Inspection::Inspection(Trainer& trainer, std::unique_ptr<StepGraph> step, const std::vector<Expr>& roots,
                       int64_t validation_batch)
    : dataset_(validation_batch > 0 ? *trainer.data()->validation() : trainer.data()->train()) {
  std::vector<Expr> pending = roots;
  pending.push_back(step->rows);
  while (!pending.empty()) {
    const Expr node = pending.back();
    pending.pop_back();
    if (!output_of_.try_emplace(node->id, nodes_.size()).second) continue;
    nodes_.push_back(node);
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    if (node->differentiated) pending.push_back(node->differentiated);
  }
  program_ = trainer.compile_to_look(std::move(step), nodes_);
  trainer.look(*program_, validation_batch);
}

std::vector<int64_t> Inspection::sources(Element element, size_t input) const {
  return element.node->op->sources(element.node, element.position, input, [this](Expr node) { return values(node); });
}

}  // namespace tapdbg
