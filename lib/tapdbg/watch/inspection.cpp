#include "tapdbg/watch/inspection.h"

#include <algorithm>
#include <array>

#include "tapdbg/graph/elementwise.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/packing.h"
#include "tapdbg/graph/strided_copy.h"
#include "tapdbg/graph/views.h"
#include "tapdbg/kernels/flush_subnormals.h"

namespace tapdbg {
namespace {

// A value this small is kept whatever it is.
constexpr int64_t kFewElements = 4096;
// For one element that was not kept.
constexpr int kMostOperations = 48;

// Whether an element comes of one element of each input.
bool is_cheap(Expr node) { return node->op->map() || dynamic_cast<const StridedCopy*>(node->op.get()) != nullptr; }

std::vector<Expr> nodes_to_keep(std::vector<Expr> nodes, const std::vector<Expr>& roots) {
  std::ranges::sort(nodes, {}, [](Expr node) { return node->id; });
  std::vector<bool> is_root(nodes[0].graph().size());
  for (const Expr root : roots) is_root[without_views(root)->id] = true;
  std::vector<int> operations(is_root.size());  // That it takes to get an element from the values that are kept.
  std::erase_if(nodes, [&](Expr node) {
    if (node->op->is_view()) return true;
    if (!is_cheap(node) || is_root[node->id] || node.size() <= kFewElements) return false;
    int count = 1;
    for (const Expr input : node->inputs) count += operations[without_views(input)->id];
    if (count > kMostOperations) return false;
    operations[node->id] = count;
    return true;
  });
  return nodes;
}

}  // namespace

Inspection::Inspection(Trainer& trainer, std::unique_ptr<StepGraph> step, const std::vector<Expr>& roots,
                       int64_t validation_batch)
    : dataset_(validation_batch > 0 ? *trainer.data()->validation() : trainer.data()->train()),
      kept_(step->graph.size()) {
  std::vector<Expr> pending = roots;
  pending.push_back(step->rows);
  for (std::vector<bool> seen(kept_.size()); !pending.empty();) {
    const Expr node = pending.back();
    pending.pop_back();
    if (seen[node->id] || is_packed(node)) continue;
    seen[node->id] = true;
    nodes_.push_back(node);
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    if (node->differentiated) pending.push_back(node->differentiated);
  }
  const std::vector<Expr> outputs = nodes_to_keep(nodes_, roots);
  program_ = trainer.compile_dry_run(std::move(step), outputs);
  trainer.dry_run(*program_, validation_batch);
  for (size_t i = 0; i < outputs.size(); ++i) kept_[outputs[i]->id] = program_->outputs()[i].data;
}

TensorView Inspection::values(Expr node) const {
  const Expr stored = without_views(node);
  if (kept_[stored->id] == nullptr) {
    PlanRequest request{.outputs = {stored}};
    for (std::vector<Expr> pending = stored->inputs; !pending.empty();) {
      const Expr input = without_views(pending.back());
      pending.pop_back();
      if (kept_[input->id] == nullptr) {
        pending.insert(pending.end(), input->inputs.begin(), input->inputs.end());
      } else if (std::ranges::none_of(request.given, [&](const auto& given) { return given.first == input; })) {
        request.given.emplace_back(input, values(input));
      }
    }
    Plan plan(request);
    ThreadPool alone(1);
    plan.run(alone);
    kept_[stored->id] = recomputed_.emplace_back(plan.outputs()[0]).data();
  }
  return {node.dtype(), node.shape(), kept_[stored->id], node.size()};
}

double Inspection::value(Element element) const {
  const Expr node = without_views(element.node);
  if (kept_[node->id] != nullptr) return values(node).at(element.position);
  if (!node->op->map()) return value({node->inputs[0], sources({node, element.position}, 0)[0]});
  // The kernel that ran in the step, so the bits are the same.
  alignas(Buffer::kAlignment) std::array<std::array<float, Buffer::footprint(1) / sizeof(float)>, 3> operands{};
  for (size_t i = 0; i < node->inputs.size(); ++i) {
    const Expr input = node->inputs[i];
    operands.at(i)[0] =
        static_cast<float>(value({input, broadcast_source(input.shape(), node.shape(), element.position)}));
  }
  const FlushSubnormals flush;
  auto& [a, b, c] = operands;
  active_kernels().map(*node->op->map(), 0)(a.data(), b.data(), c.data(), a.data(), 1);
  return a[0];
}

std::vector<int64_t> Inspection::sources(Element element, size_t input) const {
  const auto [node, position] = element;
  if (!node->op->map()) return node->op->sources(node, position, input, [this](Expr each) { return values(each); });
  return elementwise_sources(node, position, input, [this](Expr each, int64_t at) { return value({each, at}); });
}

}  // namespace tapdbg
