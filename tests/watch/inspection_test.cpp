#include "tapdbg/watch/inspection.h"

#include <algorithm>
#include <catch2/catch.hpp>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "support/runs.h"

namespace tapdbg {

TEST_CASE("a value that an inspection does not keep has the bits that the step gave it") {
  const std::string wide = R"({"type": "dense", "units": 300, "activation": "gelu"})";
  const std::string turned = R"js({"type": "lambda", "expr": "transpose(transpose(input)[1:] * 2) ** 3"})js";
  const std::string model = "model=[" + wide +
                            R"(, {"type": "batch_normalization"}, {"type": "dropout", "rate": 0.2},)" + turned + "," +
                            wide + R"(, {"type": "dense", "units": 3, "activation": "softmax"}])";
  Trainer trainer(RunSpec(iris_with({model})), {});
  std::unique_ptr<StepGraph> step = trainer.build(trainer.first_variant());
  const Expr root = step->names.find("layer1.kernel.grad");
  const Inspection inspection(trainer, std::move(step), {root});

  std::unique_ptr<StepGraph> twin = trainer.build(trainer.first_variant());
  std::vector<Expr> twins;
  for (const Expr node : inspection.nodes()) twins.push_back(twin->graph[node->id]);
  Program everything = trainer.compile_dry_run(std::move(twin), twins);
  trainer.dry_run(everything);
  for (size_t i = 0; i < twins.size(); ++i)
    for (int64_t position = 0; position < twins[i].size(); position += 997)
      REQUIRE(inspection.value({inspection.nodes()[i], position}) == everything.outputs()[i].at(position));
  for (size_t i = 0; i < twins.size(); ++i)
    REQUIRE(std::ranges::equal(inspection.values(inspection.nodes()[i]).bytes(), everything.outputs()[i].bytes()));
}

}  // namespace tapdbg
