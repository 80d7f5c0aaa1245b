#include "tapdbg/plan/threading.h"

#include <catch2/catch.hpp>

#include "tapdbg/graph/ops.h"

namespace tapdbg {
namespace {

// Kernels over square tensors, which are never run.
struct Sketch {
  explicit Sketch(int64_t side)
      : size(side * side), square(input(graph, std::make_shared<Tensor>(Shape{side, side}))) {}

  void multiply(float& a, float& b, float& out) {
    const Expr node = matmul(square, square);
    kernels.push_back({.op = node->op.get(), .inputs = {&a, &b}, .result = &out, .nodes = {node}});
  }
  void overwrite(float& tensor) {
    kernels.push_back({.stored = {{&tensor, static_cast<size_t>(size)}}, .partition = {size, kWidestVector, size}});
  }
  std::vector<const float*> prefetched_by(size_t kernel) const {
    std::vector<const float*> found;
    for (const std::span<float> tensor : kernels.at(kernel).prefetched) found.push_back(tensor.data());
    return found;
  }

  int64_t size;
  Graph graph;
  Expr square;
  std::vector<Kernel> kernels;
};

}  // namespace

TEST_CASE("a product prefetches the factors that are written next, but nothing that it uses itself") {
  Sketch sketch(256);
  std::vector<std::vector<float>> tensors(6, std::vector<float>(sketch.size));
  float& x = tensors[0][0];
  float& first_weights = tensors[1][0];
  float& hidden = tensors[2][0];
  float& second_weights = tensors[3][0];
  float& result = tensors[4][0];
  float& moment = tensors[5][0];
  sketch.multiply(x, first_weights, result);
  sketch.overwrite(hidden);
  sketch.multiply(hidden, second_weights, x);
  for (float* tensor : {&moment, &first_weights, &second_weights, &x, &first_weights}) sketch.overwrite(*tensor);
  REQUIRE(plan_threading(sketch.kernels));
  CHECK(sketch.prefetched_by(0) == std::vector<const float*>{&hidden});
  CHECK(sketch.prefetched_by(2) == std::vector<const float*>{&first_weights});
}

TEST_CASE("a product prefetches no tensor that lies in part where its result or a factor does") {
  Sketch sketch(256);
  // In halves of a tensor: a factor lies from 0 to 2, and the result from 6 to 8.
  const int64_t place = GENERATE(range(0, 10));
  std::vector<float> memory(8 * sketch.size);
  const auto at = [&](int64_t halves) -> float& { return memory[halves * sketch.size / 2]; };
  sketch.multiply(at(0), at(12), at(6));
  sketch.overwrite(at(place));
  sketch.multiply(at(place), at(12), at(14));
  REQUIRE(plan_threading(sketch.kernels));
  const bool is_apart = (place >= 2 && place <= 4) || place >= 8;
  CHECK(sketch.prefetched_by(0).size() == (is_apart ? 1 : 0));
}

TEST_CASE("a small plan stays on one thread, even if a kernel of it would pay alone") {
  Sketch sketch(64);
  std::array<float, 3> tensors{};
  sketch.multiply(tensors[0], tensors[1], tensors[2]);
  REQUIRE(sketch.kernels[0].is_parallel());
  CHECK_FALSE(plan_threading(sketch.kernels));
  CHECK_FALSE(sketch.kernels[0].is_parallel());
}

TEST_CASE("short kernels are shared only among long ones, however many there are") {
  const auto short_and_long_are_shared = [](size_t short_kernels, int64_t long_cycles) {
    std::vector<Kernel> kernels(short_kernels + 1);
    for (Kernel& kernel : kernels) kernel.partition = {64, 2, 4096};
    kernels.back().partition.cycles = long_cycles;
    plan_threading(kernels);
    return std::pair(kernels.front().is_parallel(), kernels.back().is_parallel());
  };
  CHECK(short_and_long_are_shared(10, 1'000'000) == std::pair(true, true));
  CHECK(short_and_long_are_shared(1000, 1'000'000) == std::pair(false, true));
  CHECK(short_and_long_are_shared(1000, 20'000) == std::pair(false, false));
}

}  // namespace tapdbg
