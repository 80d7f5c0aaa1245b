#include "tapdbg/doctor/diagnosis.h"

#include <catch2/catch.hpp>
#include <string>

#include "support/runs.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

std::string verdict_on(const Config& config, int threads) {
  TrialRunner runner({.threads = threads}, std::nullopt);
  std::string verdict;
  for (const Finding& finding : diagnose(config, runner).findings)
    verdict +=
        fmt::format("{}: {} gives {}\n", finding.cause.rule, join(finding.remedy), finding.after.value.value_or(-1));
  return verdict;
}

Outline outline_of(const Config& config) {
  const RunSpec spec(config);
  return Outline::of(spec, Data(*spec.data, spec.seed)).at(0);
}

}  // namespace

TEST_CASE("trials side by side give the verdict of trials in turn", "[threads]") {
  const Config config = iris_with({"epochs=10", "optimizer.learning_rate=0.000001"});
  const std::string verdict = verdict_on(config, 1);
  CHECK_THAT(verdict, Catch::Contains("optimizer"));
  CHECK(verdict_on(config, 4) == verdict);
}

TEST_CASE("a refusal is known by its kind") {
  TrialRunner runner({}, std::nullopt);
  const Trial& trial = runner.run_first(iris_with({"model.layer3.units=2"}));
  CHECK(trial.refusal.value().kind() == ErrorKind::label);
  CHECK(hypotheses_about(trial).at(0).key == "model.layer3.units");
}

TEST_CASE("an outline knows the head of a model") {
  const Outline outline = outline_of(iris_with({R"(model=[{"type": "dense", "units": 5}, {"type": "dense", "units": 3},
      {"type": "dropout", "rate": 0.5}, {"type": "activation", "activation": "softmax"}])"}));
  CHECK(outline.layers[0].hidden);
  CHECK(outline.head().size() == 3);
  CHECK(outline.output_layer()->width_key() == "model.layer2.units");
  CHECK(outline.last_activation()->output == "layer4");
  CHECK(outline_of(iris_with({R"(model=[{"type": "dense", "units": 3}, "flatten"])"})).output_layer() == nullptr);
}

}  // namespace tapdbg
