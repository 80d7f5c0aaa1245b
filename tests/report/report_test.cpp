#include "tapdbg/report/report.h"

#include <catch2/catch.hpp>
#include <random>

#include "support/events.h"
#include "tapdbg/base/error.h"

namespace tapdbg {
namespace {

using Catch::Contains;

bool holds(const std::string& page, std::string_view text) { return page.find(text) != std::string::npos; }

TEST_CASE("the names in a stream say what they are a picture of") {
  const auto placed = [](std::string_view name, bool scalar = false) {
    const Placement placement = placement_of(name_in_stream(name), scalar);
    return fmt::format("{} of {}", to_string(placement.role), placement.group);
  };
  CHECK(placed("val_loss", true) == "curve of loss");
  CHECK(placed("fake_score.layer2") == "activations of fake_score.layer2");
  CHECK(placed("layer2.pre.grad") == "gradient of layer2");
  CHECK(placed("critic.layer2.kernel.update") == "update of critic.layer2");
  CHECK(placed("layer2.gamma") == "weights of layer2");
  CHECK(placed("layer2.kernel.m") == "other of layer2");
  CHECK(placed("lstm.forward.recurrent_kernel.grad") == "gradient of lstm.forward");
  CHECK(placed("x.photo") == "other of x.photo");
  CHECK(placed("val_loss.kind", true) == "curve of loss.kind");
  CHECK(placed("2 * layer2.kernel") == "other of 2 * layer2.kernel");
}

TEST_CASE("the facts of a name outweigh its spelling") {
  const Name output{.text = "kernel.bias", .role = Name::Role::activation, .layer = "net.bias"};
  CHECK(placement_of(output, false).role == Role::activations);
  const Name weight{.text = "net.odd", .role = Name::Role::weight, .layer = "net"};
  CHECK(placement_of(weight, false).role == Role::weights);
  CHECK(placement_of(weight.derived("grad", Name::Role::gradient), false).group == "net");
}

TEST_CASE("a million steps keep their spike and their NaN") {
  Report report("run", {});
  Tensor loss;
  TensorEvent event = event_for("loss", loss);
  for (int64_t& step = event.moment.step = 1; step <= 1'000'000; ++step) {
    loss.floats()[0] = step == 777'777 ? 123.5F : 1;
    if (step == 900'001) loss.floats()[0] = NAN;
    report.write(event);
  }
  const std::string page = page_of({&report, 1});
  CHECK(page.size() < 200'000);
  CHECK(holds(page, ",123.5,777777]"));
  CHECK(holds(page, ",900001,1,1,"));
}

TEST_CASE("many names make a coarser page, not a larger one") {
  Report report("run", {});
  std::mt19937 random(3);
  std::normal_distribution<float> normal;
  Tensor outputs({1, 2});
  for (int64_t step = 1; step <= 500; ++step) {
    for (int layer = 0; layer < 200; ++layer) {
      outputs.floats()[0] = step == 321 && layer == 199 ? 4567.5F : normal(random);
      report.write(event_for("layer" + std::to_string(layer), outputs, step));
    }
  }
  const std::string page = page_of({&report, 1});
  CHECK(page.size() < 5'000'000);
  CHECK(holds(page, ",4567.5,321,"));
}

TEST_CASE("a ratio needs a weight and its update at one step, in either order") {
  const Tensor weight = floats({2}, {3, 4});
  const Tensor update = floats({2}, {0, 0.5});
  Report report("run", {});
  report.write(event_for("a.kernel", weight, 1));
  report.write(event_for("a.kernel.update", update, 1));
  report.write(event_for("a.kernel.update", weight, 2));
  report.write(event_for("a.kernel.update", weight, 3));
  report.write(event_for("a.kernel", weight, 3));
  CHECK(holds(page_of({&report, 1}), R"("spans":[[1,1,null,0.1,0.1,1,0.1,1],[3,3,null,1,1,3,1,3]])"));
  CHECK_THROWS_WITH(report.write(event_for("a.kernel", weight, 2)), Contains("step 2 of 'a.kernel' after step 3"));
}

TEST_CASE("only a unit that never fires is dead") {
  UnitMap map(3);
  for (int64_t step = 1; step <= 5000; ++step) map.add(step, floats({1, 3}, {1, 0, step == 9 ? 1.0F : 0}).view());
  map.limit_spans(1);
  CHECK_THAT(map.json().str(), Contains(R"("active")") && Contains(R"([{"first":1,"last":5000,"levels":"o01"}])"));

  UnitMap saturated(2);
  saturated.add(1, floats({2, 2}, {1, -0.5, 1, 0.5}).view());
  CHECK_THAT(saturated.json().str(), Contains(R"("spread")") && Contains(R"("levels":"0o")"));
}

}  // namespace
}  // namespace tapdbg
