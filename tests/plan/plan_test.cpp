#include "tapdbg/plan/plan.h"

#include <algorithm>
#include <catch2/catch.hpp>
#include <cmath>
#include <random>

#include "tapdbg/graph/gradients.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/kernels/thread_pool.h"

namespace tapdbg {
namespace {

Expr random_input(Graph& graph, const Shape& shape, std::mt19937& random) {
  const auto tensor = std::make_shared<Tensor>(shape);
  for (float& value : tensor->floats()) value = std::uniform_real_distribution<float>(-1, 1)(random);
  return input(graph, tensor);
}

// Operations on square matrices, their rows, their columns and scalars, all of which broadcast together.
Expr random_operation(const std::vector<Expr>& nodes, int64_t side, std::mt19937& random) {
  const auto pick = [&] { return nodes[random() % 2 ? random() % nodes.size() : nodes.size() - 1 - random() % 3]; };
  const Expr a = pick();
  const Expr b = pick();
  const Expr c = pick();
  const Expr matrix = broadcast_to(a, {side, side});
  // clang-format off
  switch (random() % 13) {
    case 0: return tanh(a);
    case 1: return a * b;
    case 2: return a - b;
    case 3: return where(a > b, c, a);
    case 4: return lerp(a, b, 0.25);
    case 5: return mean(matrix, {static_cast<int64_t>(random() % 2)}, true);
    case 6: return sin(matmul(matrix, broadcast_to(b, {side, side})));
    case 7: return transpose(matrix, {1, 0});
    case 8: return mean(a);
    case 9: return matrix + b;
    case 10: return relu(matrix + mean(broadcast_to(b, {side, side}), {0}, false));
    case 11: return relu(a);
    default: return a * a + constant(a.graph(), 2) / 4;
  }
  // clang-format on
}

bool same_bytes(const TensorView& a, const TensorView& b) { return std::ranges::equal(a.bytes(), b.bytes()); }

}  // namespace

TEST_CASE("fusing, sharing memory and updating in place change no bit of a random graph") {
  std::mt19937 random(GENERATE(range(0, 150)));
  const int64_t side = random() % 2 ? 3 : 29;
  Graph graph;
  std::vector<Expr> nodes;
  for (const Shape& shape : std::vector<Shape>{{side, side}, {side, side}, {side}, {side, 1}, {}})
    nodes.push_back(random_input(graph, shape, random));
  const std::vector<Expr> variables = nodes;
  PlanRequest request;
  for (int i = 0; i < 40; ++i) nodes.push_back(random_operation(nodes, side, random));
  for (const Expr variable : variables) {
    const Expr change = sum_to(broadcast_to(nodes[random() % nodes.size()], {side, side}), variable.shape());
    request.updates.push_back({variable, nodes.emplace_back(variable + change)});
    nodes.push_back(random_operation(nodes, side, random));
  }
  for (int i = 0; i < 4; ++i) request.outputs.push_back(nodes[random() % nodes.size()]);

  ThreadPool pool(1);
  Plan everything({.outputs = nodes, .fused = false});
  everything.run(pool);
  const auto expected = [&](Expr node) {
    return Tensor(everything.outputs()[std::ranges::find(nodes, node) - nodes.begin()]);
  };
  std::vector<Tensor> outputs;
  std::ranges::transform(request.outputs, std::back_inserter(outputs), expected);

  Plan plan(request);
  plan.run(pool);
  for (size_t i = 0; i < outputs.size(); ++i) CHECK(same_bytes(plan.outputs()[i], outputs[i].view()));
  for (const auto& [target, value] : request.updates)
    CHECK(same_bytes(target->op->storage()->view(), expected(value).view()));
}

TEST_CASE("a sum that is checked is seen, even where relu would hide it") {
  std::mt19937 random(3);
  Graph graph;
  const Expr bias = random_input(graph, {20}, random);
  const Expr sum = random_input(graph, {3, 20}, random) + bias;
  const Expr output = relu(sum);
  Plan checks_sum({.outputs = {output}, .checked = {sum}});
  Plan checks_output({.outputs = {output}, .checked = {output}});
  ThreadPool pool(1);
  CHECK(checks_sum.run(pool));
  bias->op->storage()->floats()[19] = -INFINITY;
  CHECK(!checks_sum.run(pool));
  CHECK(checks_output.run(pool));
  bias->op->storage()->floats()[19] = INFINITY;
  CHECK(!checks_output.run(pool));
}

TEST_CASE("a plan leaves out what nobody wants, repeats and constants, and fuses the rest") {
  std::mt19937 random(1);
  Graph graph;
  const Expr x = random_input(graph, {4, 4}, random);
  matmul(x, x);
  const Expr wanted = exp(x) * sqrt(constant(graph, 2)) + exp(x);
  const std::vector<Plan::KernelSummary> kernels = Plan({.outputs = {wanted}}).describe();
  REQUIRE(kernels.size() == 1);
  CHECK(kernels[0].operations == std::vector<std::string>{"exp", "multiply", "add"});
}

TEST_CASE("an element depends on no input element but the sources that its operation names") {
  std::mt19937 random(2);
  Graph graph;
  const Expr x = random_input(graph, {2, 3, 4}, random);
  const Expr picks = constant(graph, Tensor({2}, std::array{2.0F, 0.0F}));
  const std::vector<Expr> parts{matmul(transpose(x, {0, 2, 1}), cumsum(x, 1)), sum(x, {0, 2}), take(x, picks, 1),
                                concatenate({slice(x, 2, 3, 2, -2), x * mean(x, {1}, true)}, 2),
                                take_along_axis(x, argsort(x, 1), 1)};
  for (const Expr part : parts) Gradients(sum(square(part))).of(x);
  std::vector<Expr> nodes;
  nodes.reserve(graph.size());
  for (size_t id = 0; id < graph.size(); ++id) nodes.push_back(graph[id]);
  ThreadPool pool(1);
  Plan all({.outputs = nodes});
  all.run(pool);
  const Values values = [&](Expr node) { return all.outputs()[node->id]; };
  for (const Expr node : nodes) {
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const Expr source = node->inputs[i];
      if (!node->op->passes_gradient(i) || std::ranges::count(node->inputs, source) > 1) continue;
      const auto element = static_cast<int64_t>(random() % node.size());
      Tensor spoiled(source.shape());
      std::ranges::fill(spoiled.floats(), 1000);
      for (const int64_t kept : node->op->sources(node, element, i, values))
        spoiled.floats()[kept] = values(source).floats()[kept];
      PlanRequest request{.outputs = {node}};
      for (const Expr input : node->inputs)
        request.given.emplace_back(input, input == source ? spoiled.view() : values(input));
      Plan again(request);
      again.run(pool);
      CAPTURE(node->op->describe(), i, element);
      CHECK(again.outputs()[0].at(element) == values(node).at(element));
    }
  }
}

}  // namespace tapdbg
