#include "tapdbg/graph/images.h"

#include <algorithm>
#include <catch2/catch.hpp>
#include <random>

#include "tapdbg/graph/gradients.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/graph/split.h"
#include "tapdbg/kernels/thread_pool.h"
#include "tapdbg/plan/plan.h"

namespace tapdbg {
namespace {

// Few distinct values, so that maxima tie and sums are exact.
Expr small_numbers(Graph& graph, const Shape& shape, std::mt19937& random) {
  const auto tensor = std::make_shared<Tensor>(shape);
  for (float& value : tensor->floats()) value = static_cast<float>(random() % 7) - 3;
  return input(graph, tensor);
}

// The nodes of every kind that moves or multiplies pixels, and their gradients.
std::vector<Expr> image_nodes(Graph& graph, const Shape& shape) {
  std::mt19937 random(1);
  const Expr x = small_numbers(graph, shape, random);
  const int64_t channels = shape.back();
  const Expr kernel = small_numbers(graph, {3, 2, channels / 2, 6}, random);
  const Expr square = small_numbers(graph, {3, 3, channels, channels}, random);
  const Expr ids = small_numbers(graph, {shape[1] * 3}, random);
  const std::vector<Expr> results{
      convolve(x, kernel, {{2, 1}, {1, 2}, Padding::same}),
      convolve_transposed(x, square, {{2, 2}, {}, Padding::same}),
      max_pool(x, {3, 2}, {{1, 2}, {}, Padding::same}),
      resize(x, 1, 2 * shape[1], Interpolation::bilinear),
      transpose(x, {2, 0, 3, 1}),
      slice(x, 1, shape[1] - 1, shape[1] / 2, -2),
      slice(x, 0, 1, 1),
      take(x, ids, 1),
      take(reshape(x, {shape[0] * shape[1], -1}), ids, 0),
      concatenate({x, x, x}, 0),
      concatenate({x, x}, 2),
      unstack(x, 1)[1],
  };
  for (const Expr result : results) {
    Gradients gradients(result, small_numbers(graph, result.shape(), random));
    for (const Expr variable : {x, kernel, square}) gradients.of(variable);
  }
  std::vector<Expr> nodes;
  nodes.reserve(graph.size());
  for (size_t id = 0; id < graph.size(); ++id) nodes.push_back(graph[id]);
  return nodes;
}

}  // namespace

TEST_CASE("an element of a product, a pooling or a copy is made of the sources that it names") {
  Graph graph;
  const std::vector<Expr> nodes = image_nodes(graph, {2, 5, 4, 4});
  Plan plan({.outputs = nodes});
  ThreadPool alone(1);
  plan.run(alone);
  const Values values = [&](Expr node) { return plan.outputs()[node->id]; };
  for (const Expr node : nodes) {
    const std::string name = node->op->describe();
    if (node->inputs.empty() || name.starts_with("resample") || name.starts_with("gather") || name == "pack") continue;
    CAPTURE(name);
    for (int64_t element = 0; element < node.size(); ++element) {
      const auto sources = [&](size_t input) {
        std::vector<double> found;
        for (const int64_t source : node->op->sources(node, element, input, values))
          found.push_back(values(node->inputs[input]).at(source));
        return found;
      };
      double total = 0;
      if (node->op->family() == Op::Family::matrix_product) {
        const std::vector<double> left = sources(0);
        const std::vector<double> right = sources(1);
        REQUIRE(left.size() == right.size());
        for (size_t i = 0; i < left.size(); ++i) total += left[i] * right[i];
      } else {
        for (size_t input = 0; input < node->inputs.size(); ++input)
          for (const double source : sources(input)) total += source;
      }
      REQUIRE(values(node).at(element) == total);
    }
  }
}

TEST_CASE("threads share products, poolings and copies, and change no bit") {
  Graph graph;
  const std::vector<Expr> nodes = image_nodes(graph, {5, 61, 47, 10});
  Plan plan({.outputs = nodes});
  for (const Plan::KernelSummary& kernel : plan.describe()) {
    CAPTURE(kernel.operations);
    CHECK((kernel.shared || kernel.result.size() < 20'000));
  }
  ThreadPool alone(1);
  plan.run(alone);
  Plan other({.outputs = nodes});
  ThreadPool several(7);
  other.run(several);
  for (const Expr node : nodes) {
    CAPTURE(node->op->describe());
    CHECK(std::ranges::equal(plan.outputs()[node->id].bytes(), other.outputs()[node->id].bytes()));
  }
}

TEST_CASE("the gradients of unstacked entries are joined once") {
  constexpr int64_t kSteps = 300;
  Graph graph;
  std::mt19937 random(0);
  const Expr x = small_numbers(graph, {2, kSteps, 3}, random);
  const std::vector<Expr> entries = unstack(x, 1);
  Expr total = entries[1];
  for (int64_t step = 3; step < kSteps; step += 2) total = total + entries[step] * static_cast<double>(step);
  const Tensor gradient = evaluate(Gradients(total).of(x));
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t step = i / 3 % kSteps;
    REQUIRE(gradient.view().at(i) == static_cast<double>(step % 2 * step));
  }
  int64_t elements = 0;
  for (size_t id = 0; id < graph.size(); ++id) elements += graph[id].size();
  CHECK(elements < 10 * x.size());
}

}  // namespace tapdbg
