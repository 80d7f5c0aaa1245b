#include <bit>
#include <cmath>

#include "fuzz/target.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/kernels/thread_pool.h"
#include "tapdbg/lang/compile.h"
#include "tapdbg/nn/functions.h"
#include "tapdbg/plan/plan.h"

namespace tapdbg {
namespace {

FuzzTarget::Seeds expression_seeds() {
  return {"-x ** 2 % 3 + [[1, 2e0, 3], [4, 5, .6]] / (v - 1)",
          "x[0, :2] @ x[..., ::-1][:, None, 1]",
          "where(x > 0 and not isnan(x), log(x), clip(v, 0, 1))",
          "sum(softmax(x, axis=-1), axis=[0], keepdims=True) * std(x) + logsumexp(v)",
          "take_along_axis(x, argsort(x, axis=1), axis=1) + one_hot(argmax(x, axis=1), 3)",
          "concatenate([reshape(transpose(x), [-1]), cumsum(sort(v), axis=0)], axis=0)",
          "grad(norm(grad(gelu(x) * max(x), x)), x) + uniform([2, 3], 0, 1)",
          "huber(x, -x) + sparse_categorical_crossentropy([0, 2], softmax(x))",
          "take(stack([v, v], axis=1), [0, -1], axis=0)"};
}

void compile_and_run(std::string_view text) {
  constexpr int64_t kLargestRun = 1 << 14;
  const Expression expression = Expression::parse(std::string(text), "input");
  Graph graph;
  Scope scope(&network_functions());
  const std::vector<float> values{1, -2, 0, 0.5, 3, -1};
  scope.define({"x"}, input(graph, std::make_shared<Tensor>(Shape{2, 3}, values)));
  scope.define({"v"}, input(graph, std::make_shared<Tensor>(Shape{3}, std::span(values).first(3))));
  const Expr result = compile(expression, scope, graph);
  for (size_t id = 0; id < graph.size(); ++id)
    if (graph[id].size() > kLargestRun) return;

  ThreadPool pool(1);
  Plan fused({.outputs = {result}});
  Plan eager({.outputs = {result}, .fused = false});
  fused.run(pool);
  eager.run(pool);
  for (int64_t i = 0; i < result.size(); ++i) {
    const double a = fused.outputs()[0].at(i);
    const double b = eager.outputs()[0].at(i);
    expect(std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b) || (std::isnan(a) && std::isnan(b)),
           "fusing changes no bit");
  }
}

const FuzzTarget kExpressionTarget("expression", expression_seeds, compile_and_run);

}  // namespace
}  // namespace tapdbg
