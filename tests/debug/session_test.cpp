#include "tapdbg/debug/session.h"

#include <catch2/catch.hpp>
#include <memory>
#include <string>

#include "support/runs.h"
#include "tapdbg/debug/verbs.h"
#include "tapdbg/debug/why.h"

namespace tapdbg {
namespace {

Session iris_session() { return Session(std::make_unique<Run>(iris_with({"epochs=5"}), EngineOptions{})); }

double value_now(const Session& session, const std::string& text) {
  return session.read(text, "test")->value(0)->at(0);
}

}  // namespace

TEST_CASE("a step has the same values from whichever side it is reached") {
  Session session = iris_session();
  session.go_to(7);
  const double first = value_now(session, "ema(loss, 0.5)");
  session.go_to(20);
  CHECK(value_now(session, "ema(loss, 0.5)") != first);
  session.go_to(7);
  CHECK(value_now(session, "ema(loss, 0.5)") == first);
  CHECK_THROWS_AS(session.go_to(21), InputError);
  CHECK(session.now().step == 7);
}

TEST_CASE("breaks stop a run in both directions") {
  Session session = iris_session();
  session.add(Session::BreakOrWatch::Kind::breakpoint, "step % 6 == 0");
  for (const int64_t step : {6, 12, 18}) CHECK(moment_of(session.run_forward().value()).step == step);
  CHECK_FALSE(session.run_forward());
  for (const int64_t step : {18, 12}) CHECK(moment_of(session.run_backward().value()).step == step);
}

TEST_CASE("a fork leaves the steps before it as they were") {
  Session session = iris_session();
  session.go_to(5);
  session.fork("optimizer.learning_rate=0.5");
  CHECK(value_now(session, "learning_rate") == 0.5);
  session.go_to(4);
  CHECK(value_now(session, "learning_rate") != 0.5);
}

TEST_CASE("the terms that why gives add up to the element") {
  Session session = iris_session();
  session.go_to(3);
  const Provenance provenance = trace_element(session.run(), session.now(), "layer1.pre[2, 5]");
  REQUIRE(provenance.inputs.size() == 9);
  double sum = 0;
  for (const Provenance::Value& input : provenance.inputs) sum += input.name == "x" ? 0 : input.contribution.value();
  CHECK(sum == Approx(provenance.result.value).margin(1e-6));
  CHECK(static_cast<double>(provenance.result.row.value()) == value_now(session, "rows[2]"));
}

TEST_CASE("a command goes by any beginning that is its alone") {
  CHECK(find_verb("rev").name == "reverse-continue");
  CHECK(find_verb("b").name == "break");
  CHECK_THROWS_WITH(find_verb("ba"), Catch::Contains("back or batch"));
}

}  // namespace tapdbg
