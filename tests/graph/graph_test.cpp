#include <catch2/catch.hpp>
#include <memory>
#include <string>
#include <vector>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/arrays.h"
#include "tapdbg/graph/gradients.h"
#include "tapdbg/graph/linalg.h"
#include "tapdbg/graph/op.h"

namespace tapdbg {
namespace {

Expr tensor_of_shape(Graph& graph, const Shape& shape) { return input(graph, std::make_shared<Tensor>(shape)); }

// The operations since `first` that are no views.
std::vector<std::string> work_since(Graph& graph, size_t first) {
  std::vector<std::string> names;
  for (size_t id = first; id < graph.size(); ++id)
    if (!graph[id]->op->is_view()) names.push_back(graph[id]->op->describe());
  return names;
}

TEST_CASE("operations that differ in a parameter differ in their attributes") {
  Graph graph;
  const Expr a = tensor_of_shape(graph, {4, 4});
  const auto differ = [](Expr p, Expr q) { return p->op->attributes() != q->op->attributes(); };
  const Expr first = slice(a, 0, 0, 2);
  CHECK(differ(first, slice(a, 0, 1, 2)));
  CHECK(differ(first, slice(a, 0, 0, 2, 2)));
  CHECK_FALSE(differ(first, slice(a, 0, 0, 2)));
  const Expr total = sum(a, {0});
  CHECK(differ(total->inputs[0], reduce(Reduction::max, a, {0}, true)));
  const Expr product = matmul_transposed(a, false, a, true);
  CHECK(differ(product, matmul_transposed(a, true, a, false)));
  const Expr zero = constant(graph, 0.0);
  CHECK(differ(zero, constant(graph, -0.0)));
}

TEST_CASE("einsum is one product, and copies nothing, where the axes allow") {
  Graph graph;
  const Expr a = tensor_of_shape(graph, {2, 3, 4});
  const Expr b = tensor_of_shape(graph, {2, 5, 4});
  const Expr kernel = tensor_of_shape(graph, {4, 6, 7});
  size_t first = graph.size();
  CHECK(einsum("bqd,bkd->bqk", {a, b}).shape() == Shape{2, 3, 5});
  CHECK(work_since(graph, first) == std::vector<std::string>{"matmul transpose_b"});
  first = graph.size();
  CHECK(einsum("...d,dhe->...he", {a, kernel}).shape() == Shape{2, 3, 6, 7});
  CHECK(work_since(graph, first) == std::vector<std::string>{"matmul"});
}

TEST_CASE("a malformed equation is refused") {
  Graph graph;
  const Expr a = tensor_of_shape(graph, {2, 3});
  for (const char* equation : {"ab,bc", "a", "abc", "aa", "ab->c", "ab->aa", "a1", "...a->a", "......", "ab->a->b"})
    CHECK_THROWS_AS(einsum(equation, {a}), InputError);
}

TEST_CASE("moving only axes of size 1 copies nothing") {
  Graph graph;
  const Expr a = tensor_of_shape(graph, {2, 1, 3});
  CHECK(moveaxis(a, 1, 0)->op->is_view());
  CHECK_FALSE(moveaxis(a, 2, 0)->op->is_view());
}

TEST_CASE("an element of a factorization comes from its own matrix alone") {
  Graph graph;
  const Expr factor = cholesky(tensor_of_shape(graph, {3, 2, 2}));
  CHECK(factor->op->sources(factor, 5, 0, nullptr) == std::vector<int64_t>{4, 5, 6, 7});
}

TEST_CASE("no gradient passes a cast to whole numbers, and none is made up for lu_factor") {
  Graph graph;
  const Expr a = tensor_of_shape(graph, {2, 2});
  CHECK_FALSE(Gradients(cast(a, "int32")).reaches(a));
  CHECK(Gradients(cast(a, "float32") * 2).reaches(a));
  CHECK_THROWS_WITH(Gradients(lu_factor(a).factors).of(a), Catch::Contains("no gradient"));
}

}  // namespace
}  // namespace tapdbg
