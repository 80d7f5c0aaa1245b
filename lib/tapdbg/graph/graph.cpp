#include "tapdbg/graph/graph.h"

#include <algorithm>
#include <unordered_set>
#include "tapdbg/base/error.h"

namespace tapdbg {

bool depends_on(Expr a, std::span<const Expr> inputs) {
  size_t earliest = a->id + 1;
  for (const Expr input : inputs)
    if (input) earliest = std::min(earliest, input->id);
  std::unordered_set<size_t> seen;
  for (std::vector<Expr> pending{a}; !pending.empty();) {
    const Expr node = pending.back();
    pending.pop_back();
    if (node->id < earliest || !seen.insert(node->id).second) continue;
    if (std::ranges::find(inputs, node) != inputs.end()) return true;
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  return false;
}

Graph::Graph(uint64_t seed, std::shared_ptr<Tensor> draw_counter)
    : seed_(seed),
      draw_counter_(std::move(draw_counter)),
      context_{std::make_shared<Origin>(), std::make_shared<Draws>()} {}

Expr Graph::add(std::shared_ptr<const Op> op, std::vector<Expr> inputs, Shape shape, DType dtype) {
  if (nodes_.size() == kMaxNodes) throw InputError("the graph has more operations than the limit of {}", kMaxNodes);
  const int64_t size = element_count(shape);
  const bool sums_by_axis = std::ranges::any_of(inputs, [](Expr input) { return input->sums_by_axis; });
  nodes_.push_back({this, nodes_.size(), std::move(op), std::move(inputs), std::move(shape), size, dtype,
                    context_.origin, Expr(), context_.differentiated, sums_by_axis});
  return Expr(&nodes_.back());
}

RandomStream Graph::next_stream() {
  return {seed_, fmt::format("{}#{}", context_.draws->path, context_.draws->count++)};
}

OriginScope::OriginScope(Graph& graph, Origin origin) : graph_(graph), outer_(graph.context_) {
  graph.context_.origin = std::make_shared<Origin>(std::move(origin));
}

OriginScope::OriginScope(Graph& graph, Pass pass, const std::string& name, std::string op)
    : OriginScope(graph, Origin{pass, name, std::move(op), "", graph.origin().code}) {
  Graph::Draws& outer = *outer_.draws;
  graph.context_.draws = std::make_shared<Graph::Draws>(
      Graph::Draws{outer.path.empty() ? name : fmt::format("{}#{}/{}", outer.path, outer.count++, name)});
}

OriginScope::OriginScope(Graph& graph, std::string op, std::string excerpt)
    : OriginScope(graph, Origin{graph.origin().pass, graph.origin().name, std::move(op), std::move(excerpt),
                                graph.origin().code}) {}

OriginScope::OriginScope(Graph& graph, const std::optional<Code>& code) : graph_(graph), outer_(graph.context_) {
  if (!code) return;
  Code line = *code;
  if (const auto& lines = graph.code_lines; lines && lines->contains({line.file, line.line}))
    line.text = lines->at({line.file, line.line});
  Origin origin = graph.origin();
  origin.code = std::make_shared<const Code>(std::move(line));
  graph.context_.origin = std::make_shared<Origin>(std::move(origin));
}

OriginScope::OriginScope(Expr differentiated)
    : OriginScope(differentiated.graph(),
                  Origin{Pass::backward, differentiated->origin->name, differentiated->origin->op,
                         differentiated->origin->excerpt, differentiated->origin->code}) {
  graph_.context_.differentiated = differentiated;
}

}  // namespace tapdbg
