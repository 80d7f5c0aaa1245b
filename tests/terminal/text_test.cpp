#include <catch2/catch.hpp>
#include <cmath>
#include <sstream>

#include "support/events.h"
#include "support/scratch.h"
#include "tapdbg/terminal/explain.h"
#include "tapdbg/terminal/loss_curve.h"
#include "tapdbg/terminal/progress.h"
#include "tapdbg/terminal/text_view.h"

namespace tapdbg {
namespace {

int widest_line(const std::string& text) {
  int widest = 0;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) widest = std::max(widest, display_width(line));
  return widest;
}

TEST_CASE("the summary line") {
  const Tensor tensor = floats({2, 3}, {0, 0, 0.25, 2, NAN, -INFINITY});
  CHECK(TextView().show(event_for("layer2", tensor), {.unicode = true, .width = 100}) ==
        "── epoch 1 ─────────────────────────────\n"
        "step 3  layer2  [2, 3]  0 █▄     ▄ 2  mean 0.562  std 0.836  33% zeros  1 NaN  1 inf\n"
        "  [[0.   0.   0.25]\n"
        "   [2.    nan -inf]]\n");
  CHECK_THAT(TextView().show(event_for("layer2", tensor), {.color = true}), Catch::Contains("\x1b[31m1 NaN\x1b[0m"));
}

TEST_CASE("class names stand beside their ids") {
  const std::vector<std::string> names{"cat", "zebra"};
  const Tensor ids = floats({3}, {0, 1, 7});
  TensorEvent event = event_for("y_true", ids);
  event.class_names = names;
  CHECK_THAT(TextView().show(event, {}), Catch::EndsWith("  [0:cat   1:zebra 7      ]\n"));
}

TEST_CASE("everything fits the screen") {
  Tensor tensor({3, 40, 30});
  LossCurve curve;
  for (int64_t i = 0; i < tensor.size(); ++i) curve.add(tensor.floats()[i] = std::tan(static_cast<float>(i)) * 1e-5F);
  for (const int width : {30, 45, 60, 80, 111, 200}) {
    const Screen screen{.color = true, .unicode = width % 2 == 0, .width = width};
    TextView view;
    for (const std::string& name : {std::string("a"), std::string("層の出力\x1b[2J"), std::string(300, 'n')}) {
      const std::string text = view.show(event_for(name, tensor, 123456, {.hist = true}), screen);
      CHECK(widest_line(text) <= width);
      CHECK(text.find("\x1b[2J") == std::string::npos);
    }
    CHECK(widest_line(curve.picture(screen)) <= width);
    CHECK(widest_line(progress_line({"training", 5, 100000, 2.5, std::string(200, 'n')}, screen)) < width);
  }
}

TEST_CASE("the progress bar gives the rate and the time left") {
  CHECK(progress_line({"training", 250, 1000, 10, "loss 0.4"}, {}) ==
        "training ===............  250/1000  10.0/s  1:15 left  loss 0.4");
}

TEST_CASE("the loss curve shows a spike of one step") {
  LossCurve curve;
  for (int step = 1; step <= 100000; ++step) curve.add(step == 50000 ? 9 : 1);
  CHECK_THAT(curve.picture({.width = 33}),
             Catch::Contains("\n         9 |         :\n") && Catch::EndsWith("100000\n"));
}

TEST_CASE("a non-finite value is explained with its expression and its line of data") {
  const Scratch scratch;
  const std::string data = scratch.write("a.csv", "x,y\r\n1,2\r\n0,3\r\n5,6\r\n");
  const NonFinite blame{{Phase::train, 1, 7}, Pass::forward,     "loss", "log", -INFINITY, {12, 0}, {0}, 1,
                        Source{data, 3},      "-log(x)\n ^^^^^^"};
  CHECK(explain_stop(blame, "tapdbg debug", {}) ==
        "tapdbg: -Infinity in loss at step 7 (epoch 1)\n"
        "  in the forward pass, log gave -Infinity at element [12, 0], from 0\n"
        "    -log(x)\n"
        "     ^^^^^^\n"
        "  the sample is row 1, " +
            data +
            ":3\n"
            "    0,3\n"
            "  to look around this step:\n"
            "    tapdbg debug\n");
}

}  // namespace
}  // namespace tapdbg
