#include "tapdbg/lang/compile.h"

#include <array>
#include <catch2/catch.hpp>
#include <memory>
#include <string>
#include <vector>

#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/formulas.h"
#include "tapdbg/lang/prefixes.h"

namespace tapdbg {
namespace {

using Numbers = std::vector<double>;

Numbers values_of(const std::string& text, const Scope& scope = builtin_functions(), Numerics numerics = {}) {
  Graph graph;
  graph.numerics = numerics;
  return constant_values(compile(Expression::parse(text, "test"), scope, graph));
}

TEST_CASE("an older recording keeps what its expressions computed") {
  const auto before = [](const std::string& text) { return values_of(text, builtin_functions(), {1}); };
  const std::string apart = "reshape(arange(8), [2, 2, 2])[0, :, [0, 1]]";
  CHECK(values_of(apart) == Numbers{0, 2, 1, 3});
  CHECK(before(apart) == Numbers{0, 1, 2, 3});
  CHECK(values_of("[[1, 2], [3, 4]][(0, 1)]") == Numbers{2});
  CHECK(before("[[1, 2], [3, 4]][(0, 1)]") == Numbers{1, 2, 3, 4});
  CHECK(values_of("1 // 0.1") == Numbers{9});
  CHECK(before("1 // 0.1") == Numbers{10});
  CHECK(values_of("clip(0, 2, 1)") == Numbers{1});
  CHECK(before("clip(0, 2, 1)") == Numbers{2});
  CHECK(values_of("concatenate([[[1]], [[2]]], axis=None).ndim") == Numbers{1});
  CHECK(before("concatenate([[[1]], [[2]]], axis=None).ndim") == Numbers{2});
}

TEST_CASE("a known condition compiles one branch, and binds loosest") {
  CHECK(values_of("1 + 1 if 2 > 1 else unknown") == Numbers{2});
  CHECK(values_of("1 if 0 else 2 if None is not None else 3  # a comment") == Numbers{3});
}

TEST_CASE("+ joins shapes, and adds lists") {
  CHECK(values_of("ones([2, 3]).shape[:1] + (4,)") == Numbers{2, 4});
  CHECK(values_of("[2] + [4]") == Numbers{6});
}

TEST_CASE("the last library in a prefix counts") {
  CHECK(split_prefix("tf.keras.backend.sum")->library == "K");
  CHECK(split_prefix("tf.math.log")->library == "tf");
  CHECK(split_prefix("math.log")->library == "np");
  CHECK(split_prefix("keras.ops.numpy.sum")->library == "ops");
  CHECK_FALSE(split_prefix("sum"));
  CHECK_FALSE(split_prefix("layer1.kernel.sum"));
}

TEST_CASE("formulas have defaults, local names, long lines and aliases") {
  constexpr std::array kFiles{EmbeddedFile{"test.expr", R"(
# A comment.
triple = scaled
scaled(x, by=3):
    factor = (1 if by is None
              else by)
    x * factor
)"}};
  Scope scope(&builtin_functions());
  define_formulas(scope, kFiles);
  CHECK(values_of("[triple(2), scaled(2, by=5), scaled(2, None)]", scope) == Numbers{6, 10, 2});
  CHECK_THROWS_WITH(values_of("scaled(by=1)", scope), Catch::Contains("scaled needs its argument 'x'"));
  CHECK_THROWS_WITH(values_of("1 + scaled([1, 2], [1, 2, 3])", scope), Catch::EndsWith("[1, 2, 3])\n      ^^^^^^"));
}

TEST_CASE("the nodes of a formula belong to the call that was written") {
  Graph graph;
  Scope scope(&builtin_functions());
  scope.define({"x"}, input(graph, std::make_shared<Tensor>()));
  const Expr result = compile(Expression::parse("np.arctanh(x)", "test"), scope, graph);
  CHECK(result->origin->op == "arctanh");
  CHECK(result->inputs[0]->origin->excerpt == "  np.arctanh(x)\n  ^^^^^^^^^^");
}

}  // namespace
}  // namespace tapdbg
