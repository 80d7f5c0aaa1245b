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

// An input counts if its first and last sources are of one sample; so a mean over the batch counts for none.
std::optional<int64_t> Inspection::sample_of(Element element) {
  const auto [node, position] = element;
  if (step().field_of(node) || node == step().rows) return position / (node.size() / node.shape()[0]);
  if (const auto known = samples_.find({node->id, position}); known != samples_.end()) return known->second;
  std::optional<int64_t> sample;
  bool agreed = true;
  for (size_t i = 0; i < node->inputs.size(); ++i) {
    const std::vector<int64_t> from = sources(element, i);
    const std::optional<int64_t> first = from.empty() ? std::nullopt : sample_of({node->inputs[i], from.front()});
    if (!first || first != sample_of({node->inputs[i], from.back()})) continue;
    agreed = agreed && sample.value_or(*first) == *first;
    sample = first;
  }
  return samples_[{node->id, position}] = agreed ? sample : std::nullopt;
}

std::optional<std::pair<int64_t, Source>> Inspection::row_of(Element element) {
  const std::optional<int64_t> sample = sample_of(element);
  if (!sample) return std::nullopt;
  const int64_t row = values(step().rows).integers()[*sample];
  const Expr node = element.node;
  const std::optional<size_t> field = step().field_of(node);
  if (!field) return std::pair(row, dataset_.locate(row, std::nullopt));
  const Cell cell{*field, element.position % (node.size() / node.shape()[0])};
  return std::pair(dataset_.row_of(row, cell), dataset_.locate(row, cell));
}

}  // namespace tapdbg
