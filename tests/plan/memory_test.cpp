#include <algorithm>
#include <catch2/catch.hpp>
#include <iterator>
#include <map>
#include <memory>
#include <random>
#include <vector>

#include "tapdbg/graph/gradients.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/kernels/thread_pool.h"
#include "tapdbg/plan/arena_layout.h"
#include "tapdbg/plan/plan.h"

namespace tapdbg {
namespace {

Expr noise(Graph& graph, const Shape& shape, unsigned seed) {
  std::mt19937 random(seed);
  const auto tensor = std::make_shared<Tensor>(shape);
  for (float& value : tensor->floats()) value = std::uniform_real_distribution<float>(-1, 1)(random);
  return input(graph, tensor);
}

Expr through_layers(Expr a, Expr kernel, int layers) {
  for (int i = 0; i < layers; ++i) a = tanh(matmul(a, kernel));
  return a;
}

bool has_bytes_of(const TensorView& found, const Tensor& expected) {
  return std::ranges::equal(found.bytes(), expected.view().bytes());
}

}  // namespace

TEST_CASE("places of any sizes never overlap, and take little more than is in use at once") {
  std::mt19937 random(GENERATE(range(0, 5)));
  ArenaLayout layout;
  std::map<size_t, size_t> taken;
  size_t in_use = 0;
  size_t most_in_use = 0;
  for (int i = 0; i < 2000; ++i) {
    const size_t bytes = 1 + random() % (4 << 20);
    const auto [entry, is_new] = taken.emplace(layout.take(bytes), bytes);
    const size_t end = entry->first + Buffer::footprint(bytes);
    REQUIRE(is_new);
    REQUIRE(end <= (std::next(entry) == taken.end() ? layout.size() : std::next(entry)->first));
    if (entry != taken.begin())
      REQUIRE(std::prev(entry)->first + Buffer::footprint(std::prev(entry)->second) <= entry->first);
    most_in_use = std::max(most_in_use, in_use += bytes);
    if (taken.size() < 50) continue;
    const auto freed = taken.extract(std::next(taken.begin(), random() % taken.size()));
    layout.release(freed.key(), freed.mapped());
    in_use -= freed.mapped();
  }
  CHECK(layout.size() < most_in_use * 3 / 2);
}

TEST_CASE("a plan's outputs stay where and what they are while another plan uses and moves its workspace") {
  Graph graph;
  const Expr kernel = noise(graph, {32, 32}, 1);
  const Expr small = through_layers(noise(graph, {4, 32}, 2), kernel, 3);
  const Expr large = through_layers(noise(graph, {4000, 32}, 3), kernel, 3);
  const auto workspace = std::make_shared<Workspace>();
  ThreadPool pool(1);
  Plan first({.outputs = {small}, .workspace = workspace});
  const TensorView output = first.outputs()[0];
  first.run(pool);
  Plan second({.outputs = {large}, .workspace = workspace});
  second.run(pool);
  CHECK(has_bytes_of(output, evaluate(small)));
  first.run(pool);
  CHECK(first.outputs()[0].data == output.data);
  CHECK(has_bytes_of(output, evaluate(small)));
  CHECK(has_bytes_of(second.outputs()[0], evaluate(large)));
}

TEST_CASE("a measured value is not kept, and is as it was before any update") {
  Graph graph;
  const Expr kernel = noise(graph, {32, 32}, 1);
  std::vector<Expr> nodes{kernel, full(graph, {5}, 2)};
  Expr a = noise(graph, {1000, 32}, 2);
  for (int i = 0; i < 20; ++i) {
    const Expr scaled = matmul(a, kernel) * 0.5;
    a = tanh(scaled);
    nodes.insert(nodes.begin(), {a, scaled});
  }
  PlanRequest request{.updates = {{kernel, kernel + mean(a)}}};
  size_t matches = 0;
  for (const Expr node : nodes) {
    request.measured.push_back({node, [&matches, expected = evaluate(node)](const TensorView& found) {
                                  matches += has_bytes_of(found, expected) ? 1 : 0;
                                }});
  }
  ThreadPool pool(2);
  Plan plan(request);
  plan.run(pool);
  CHECK(matches == nodes.size());
  CHECK(request.workspace->size < 10 * a.size() * sizeof(float));
}

TEST_CASE("the gradient through many slices takes linear work, and has the bits of their sum") {
  constexpr int64_t kEntries = 200;
  Graph graph;
  const Expr whole = noise(graph, {3, kEntries}, 1);
  const Expr factors = round(noise(graph, {3, kEntries}, 2)) * 0.3;  // With zeros of both signs.
  const auto term = [&](int64_t start, int64_t count) {
    const Expr part = slice(whole, 1, start, count);
    return sum(part * slice(factors, 1, start, count));
  };
  // With a gap, and with two slices that overlap the others.
  std::vector<Expr> terms{term(0, 50)};
  for (int64_t i = 0; i < kEntries; ++i) {
    if (i != 7) terms.push_back(term(i * 7 % kEntries, 1));
    if (i == 100) terms.push_back(term(20, 150));
  }
  Expr total = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) total = total + terms[i];
  const size_t first_new = graph.size();
  const Expr gradient = Gradients(total).of(whole);
  int whole_values = 0;
  for (size_t id = first_new; id < graph.size(); ++id) whole_values += graph[id].size() == whole.size() ? 1 : 0;
  CHECK(whole_values < 20);
  Expr expected = Gradients(terms.back()).of(whole);
  for (size_t i = terms.size() - 1; i-- > 0;) expected = expected + Gradients(terms[i]).of(whole);
  CHECK(has_bytes_of(evaluate(gradient).view(), evaluate(expected)));
}

}  // namespace tapdbg
