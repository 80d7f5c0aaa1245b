#include "tapdbg/diff/lockstep.h"

#include <catch2/catch.hpp>
#include <cmath>
#include <string>

#include "support/runs.h"

namespace tapdbg {
namespace {

// Between the example and the same with one change.
std::string first_difference(std::string_view change, Tolerances tolerances = {}) {
  Run a(iris_with({"epochs=2"}), {});
  Run b(iris_with({"epochs=2", change}), {});
  Comparison comparison(std::move(tolerances));
  compare_in_lockstep(a, b, comparison);
  const Divergence* first = comparison.first_divergence();
  return first != nullptr ? fmt::format("{} at {}", first->name, first->moment.step) : "none";
}

}  // namespace

TEST_CASE("the first difference is the first in the order of execution") {
  CHECK(first_difference("model.layer2.name=middle") == "none");
  CHECK(first_difference("model.layer2.activation=tanh") == "layer2 at 1");
  CHECK(first_difference("optimizer.learning_rate=where(step < 6, 0.01, 0.1)") == "learning_rate at 6");
  CHECK(first_difference(R"(model.layer2.kernel_regularizer={"l2":0.1})", Tolerances({"loss=10"}, {})) ==
        "layer2.kernel.grad at 1");
}

TEST_CASE("the last pattern that fits a name gives its tolerance") {
  const Tolerances tolerances({"0.5", "layer*=0.1", "layer2=0.2"}, {"**.grad=3"});
  CHECK(tolerances.of("loss").rtol == 0.5);
  CHECK(tolerances.of("layer1").rtol == 0.1);
  CHECK(tolerances.of("layer2").rtol == 0.2);
  CHECK(tolerances.of("layer2.kernel.grad").atol == 3);
  CHECK(tolerances.unused_patterns({"layer1", "x.grad"}) == std::vector<std::string>{"layer2"});
}

TEST_CASE("the least tolerance covers every pair so far") {
  LeastTolerance least;
  CHECK(least.admit(4.0, 5.0, {.rtol = 0.25}));
  CHECK_FALSE(least.admit(1.0, 1.5, {.rtol = 0.25}));
  CHECK(least.rtol == Approx(0.5));
  CHECK(least.atol == Approx(1));
  CHECK_FALSE(least.admit(1.0, std::nan(""), {.rtol = 1e9}));
  CHECK(std::isinf(least.atol));
}

}  // namespace tapdbg
