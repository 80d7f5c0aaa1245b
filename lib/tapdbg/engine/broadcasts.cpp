#include "tapdbg/engine/broadcasts.h"

#include <fmt/core.h>
#include <algorithm>
#include "tapdbg/graph/op.h"

namespace tapdbg {

std::string BatchBroadcast::what_happens() const {
  return fmt::format("{0}: broadcasting [{1}] against [{1}, 1] gives [{1}, {1}], every sample against every other",
                     origin.name, batch_size);
}

std::string BatchBroadcast::warning() const {
  return fmt::format("{}; reshape one, as in a[:, None]\n{}", what_happens(), origin.excerpt);
}

std::vector<BatchBroadcast> find_batch_broadcasts(StepGraph& step) {
  const int64_t n = step.variant.batch_size;
  std::vector<BatchBroadcast> found;
  for (size_t id = 0; id < step.graph.size() && n > 1; ++id) {
    const Expr node = step.graph[id];
    const auto has_input = [&](const Shape& shape) {
      return std::ranges::any_of(node->inputs, [&](Expr a) { return a.shape() == shape; });
    };
    if (node->op->map() && node->origin->pass == Pass::forward && !node->origin->excerpt.empty() && has_input({n}) &&
        has_input({n, 1}))
      found.push_back({*node->origin, n});
  }
  return found;
}

}  // namespace tapdbg
