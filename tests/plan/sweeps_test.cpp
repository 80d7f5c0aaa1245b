#include <algorithm>
#include <array>
#include <catch2/catch.hpp>
#include <random>
#include <utility>

#include "tapdbg/graph/gradients.h"
#include "tapdbg/graph/images.h"
#include "tapdbg/graph/normalization.h"
#include "tapdbg/graph/split.h"
#include "tapdbg/kernels/thread_pool.h"
#include "tapdbg/plan/memory_layout.h"
#include "tapdbg/plan/plan.h"
#include "tapdbg/plan/schedule.h"

namespace tapdbg {
namespace {

constexpr int64_t kSide = 16;

Expr noise(Graph& graph, const Shape& shape, std::mt19937& random) {
  const auto tensor = std::make_shared<Tensor>(shape);
  for (float& value : tensor->floats()) value = std::uniform_real_distribution<float>(-0.5, 0.5)(random);
  return input(graph, tensor);
}

// Images go to images of the same shape. Some of these keep samples apart, and some only look as if they did.
Expr random_layer(Expr a, Expr b, std::span<const Expr> weights, std::mt19937& random) {
  const Shape& shape = a.shape();
  const auto axis = static_cast<int64_t>(random() % 4);
  // clang-format off
  switch (random() % 14) {
    case 0: return tanh(a) * b;
    case 1: return relu(a + weights[0]);
    case 2: return matmul(a, weights[1]);
    case 3: return convolve(a, weights[2], {{}, {}, Padding::same});
    case 4: return max_pool(a, {2, 2}, {{1, 1}, {}, Padding::same});
    case 5: return a - mean(b, {axis}, true);
    case 6: return transpose(a, {0, 2, 1, 3});
    case 7: return reshape(transpose(a, {1, 0, 2, 3}), shape);
    case 8: return slice(a, axis, shape[axis] - 1, shape[axis], -1);
    case 9: return reshape(matmul(reshape(a, {-1, kSide, kSide}), reshape(b, {-1, kSide, kSide})), shape);
    case 10: {
      const std::vector<Expr> halves = split(a, std::array{int64_t{1}, shape[axis] - 1}, axis);
      return concatenate({sin(halves[1]), halves[0]}, axis);
    }
    case 11: {
      const Expr centre = mean(a, {0, 1, 2}, true);
      return normalized(a, centre, 1 / sqrt(variance_about(a, centre, {0, 1, 2}) + 1), weights[0]);
    }
    case 12: return take(a, noise(a.graph(), {shape[axis]}, random) * 8, axis);
    default: return a + b;
  }
  // clang-format on
}

}  // namespace

TEST_CASE("taking chunks of rows through several operations changes no bit", "[threads]") {
  std::mt19937 random(GENERATE(range(0, 24)));
  Graph graph;
  std::vector<Expr> weights;
  for (const Shape& shape : std::vector<Shape>{{kSide}, {kSide, kSide}, {1, 2, kSide, kSide}})
    weights.push_back(noise(graph, shape, random));
  const auto samples = static_cast<int64_t>(16 + random() % 3 * 4);
  const int64_t pixels = random() % 2 == 0 ? 8 : 16;  // The larger images give each thread several chunks.
  std::vector layers{noise(graph, {samples, pixels, pixels, kSide}, random)};
  for (int i = 0; i < 12; ++i)
    layers.push_back(random_layer(layers.back(), layers[random() % layers.size()], weights, random));
  Gradients gradients(sum(square(layers.back())));
  Tensor measured;
  const auto copy = [&measured](const TensorView& values) { measured = Tensor(values); };
  PlanRequest request{.outputs = {layers[random() % layers.size()], gradients.of(layers[0])},
                      .checked = {layers[random() % layers.size()]},
                      .measured = {{layers[random() % layers.size()], copy}}};
  for (const Expr weight : weights) request.outputs.push_back(gradients.of(weight));
  REQUIRE(!Schedule(request).sweeps.empty());

  Plan swept(request);
  request.fused = false;
  Plan plain(request);
  ThreadPool alone(1);
  const bool finite = plain.run(alone);
  const Tensor expected = std::exchange(measured, {});
  for (const int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    CHECK(swept.run(pool) == finite);
    CHECK(std::ranges::equal(measured.bytes(), expected.view().bytes()));
    for (size_t i = 0; i < request.outputs.size(); ++i)
      CHECK(std::ranges::equal(swept.outputs()[i].bytes(), plain.outputs()[i].bytes()));
  }
}

TEST_CASE("only what is used up within a sweep is local to it") {
  Graph graph;
  std::mt19937 random(1);
  const Expr x = noise(graph, {256, 256}, random);
  const Expr used_up = exp(x);
  const Expr needed_after = tanh(x);
  const Expr measured = sin(x);
  const Expr output = cos(x);
  const Expr each_row = sum(used_up, {1}) + sum(needed_after, {1}) + sum(measured, {1}) + sum(output, {1});
  Schedule schedule({.outputs = {each_row, output, sum(needed_after, {0})}, .measured = {{measured, {}}}});
  const MemoryLayout layout(schedule);
  Buffer kept(layout.kept_size());
  Buffer workspace(layout.workspace_size());
  layout.assign(schedule, kept.data(), workspace.data());
  const auto local_bytes = [&](Expr node) { return schedule.values[schedule.value_of(node)].local_row_bytes; };
  REQUIRE(schedule.sweeps.size() == 1);
  CHECK(local_bytes(used_up) * schedule.sweeps[0].rows == bytes_of(used_up));
  for (const Expr whole : {needed_after, measured, output}) CHECK(local_bytes(whole) == 0);
}

TEST_CASE("what a sweep cannot take waits until its end") {
  Graph graph;
  std::mt19937 random(1);
  const Expr x = noise(graph, {256, 256}, random);
  const Expr shifted = x - mean(x, {1}, true);
  const Expr over_rows = sum(shifted, {0});
  const Expr each_row = sum(exp(shifted / reduce(Reduction::max, shifted, {1}, true)), {1});
  const Schedule schedule({.outputs = {over_rows, each_row}});
  REQUIRE(schedule.sweeps.size() == 1);
  CHECK(schedule.sweeps[0].last == schedule.stages.size() - 1);
  CHECK(schedule.values[schedule.value_of(over_rows)].stage == schedule.sweeps[0].last);
}

}  // namespace tapdbg
