#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <catch2/catch.hpp>
#include <cmath>
#include <csignal>
#include <numeric>
#include <thread>

#include "support/events.h"
#include "support/scratch.h"
#include "tapdbg/kernels/thread_pool.h"
#include "tapdbg/sinks/outputs.h"
#include "tapdbg/stream/record_text.h"

namespace tapdbg {
namespace {

std::string written(const TensorEvent& event) {
  const Scratch scratch;
  open_outputs({.out = scratch.path("out")})->write(event);
  return content_of(scratch.path("out"));
}

std::string from_shape_on(const Tensor& tensor, Show show = {.stats = false}) {
  const std::string line = written(event_for("t", tensor, 3, show));
  return line.substr(line.find("\"shape\""));
}

Tensor counting(const Shape& shape) {
  Tensor tensor(shape);
  std::iota(tensor.floats().begin(), tensor.floats().end(), 0.5F);
  return tensor;
}

std::string nested_counting(std::span<const int64_t> shape, int64_t& next) {
  if (shape.empty()) return std::to_string(next++) + ".5";
  std::string text = "[";
  for (int64_t i = 0; i < shape[0]; ++i) text += (i > 0 ? "," : "") + nested_counting(shape.subspan(1), next);
  return text + "]";
}

TEST_CASE("a tensor record") {
  CHECK(written(event_for("layer2[:2, :2]", floats({2, 2}, {0, 1, 2, 0}))) ==
        R"({"type":"tensor","phase":"train","epoch":1,"step":3,"name":"layer2[:2, :2]","dtype":"float32",)"
        R"("shape":[2,2],"stats":{"min":0,"max":2,"mean":0.75,"std":0.8291562,"norm":2.236068,"zeros":2,"nan":0,)"
        R"("inf":0},"value":[[0,1],[2,0]]})"
        "\n");
}

TEST_CASE("statistics at the edges of their types") {
  using Catch::Contains;
  CHECK_THAT(from_shape_on(floats({}, {NAN}), {}),
             Contains(R"({"min":null,"max":null,"mean":null,"std":null,"norm":null,"zeros":0,"nan":1,"inf":0},)"
                      R"("value":"NaN"})"));
  CHECK_THAT(from_shape_on(floats({4}, {3e38, 3e38, 3e38, 3e38}), {}), Contains(R"("norm":6.0000000)"));
  Tensor integers({2}, DType::int64);
  integers.integers()[0] = -9007199254740993;
  CHECK_THAT(from_shape_on(integers, {}), Contains(R"("min":-9007199254740993,"max":0,)"));
  CHECK_THAT(from_shape_on(Tensor({2}, DType::boolean)), Contains("[false,false]"));
  CHECK(from_shape_on(floats({4}, {-1, 0.05, 1, INFINITY}), {false, false, true}) ==
        R"("shape":[4],"hist":{"min":-1,"max":1,"counts":[1,0,0,0,0,0,0,0,0,0,1,0,0,0,0,0,0,0,0,1]}})"
        "\n");
}

TEST_CASE("values nest by shape, however a tensor is cut into pieces", "[threads]") {
  const Shape shape = GENERATE(Shape{}, Shape{0}, Shape{2, 0, 3}, Shape{20000, 0}, Shape{1, 1, 1}, Shape{16384},
                               Shape{2, 16384}, Shape{7, 11, 431}, Shape{17000, 1, 1});
  int64_t next = 0;
  const std::string line = from_shape_on(counting(shape));
  const bool same = line.substr(line.find("\"value\"")) == "\"value\":" + nested_counting(shape, next) + "}\n";
  CHECK(same);
}

TEST_CASE("the records that end a run") {
  const FailedCheck check{
      FailedCheck::Kind::assertion, {Phase::validation, 2, 8, 1}, "loss < step", {}, {{"loss", 0.1F}, {"step", 1e5}}};
  CHECK(stop_record(check) == R"({"type":"assert","phase":"validation","epoch":2,"step":8,"batch":1,)"
                              R"("expr":"loss < step","index":[],"values":{"loss":0.1,"step":100000}})"
                              "\n");
  const NonFinite blame{{Phase::train, 1, 7},    Pass::forward, "loss", "log", -INFINITY, {12, 0}, {0}, 204,
                        Source{"train.csv", 206}};
  CHECK(stop_record(blame) ==
        R"({"type":"nonfinite","phase":"train","epoch":1,"step":7,"pass":"forward","name":"loss","op":"log",)"
        R"("value":"-Infinity","index":[12,0],"inputs":[0],"row":204,"source":{"file":"train.csv","line":206}})"
        "\n");
}

TEST_CASE("records reach the file with no further call", "[threads]") {
  const Scratch scratch;
  const auto sink = open_outputs({.out = scratch.path("out")});
  const Tensor tensor = counting({GENERATE(10, 200)});
  ThreadPool pool(2);
  TensorEvent event = event_for("t", tensor);
  sink->lend_pool(GENERATE(false, true) ? &pool : nullptr);
  for (event.moment.step = 1; event.moment.step <= 1000; ++event.moment.step) sink->write(event);
  const auto arrived = [&] { return content_of(scratch.path("out")).find("\"step\":1000,") != std::string::npos; };
  for (int tries = 0; tries < 3000 && !arrived(); ++tries) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  CHECK(arrived());
}

TEST_CASE("a busy pool writes the bytes that the writer thread does", "[threads]") {
  const Tensor tensor = counting({GENERATE(50, 40000)});
  const auto stream = [&](ThreadPool* pool) {
    const Scratch scratch;
    const auto sink = open_outputs({.out = scratch.path("out")});
    TensorEvent event = event_for("t", tensor);
    sink->lend_pool(pool);
    for (event.moment.step = 1; event.moment.step * tensor.size() < 500'000; ++event.moment.step) sink->write(event);
    sink->flush();
    return content_of(scratch.path("out"));
  };
  ThreadPool pool(GENERATE(1, 3));
  CHECK((stream(&pool) == stream(nullptr)));
}

TEST_CASE("a slow reader loses nothing, and one that leaves closes the sink", "[threads]") {
  std::signal(SIGPIPE, SIG_IGN);
  constexpr int kSteps = 600;  // Several times what the sink holds.
  const Scratch scratch;
  const std::string pipe = scratch.path("pipe");
  REQUIRE(mkfifo(pipe.c_str(), 0600) == 0);
  const Tensor tensor = counting({40, 50});
  const std::string first = written(event_for("t", tensor, 1));
  std::string expected;
  for (int step = 1; step <= kSteps; ++step)
    expected += std::string(first).replace(first.find("\"step\":") + 7, 1, std::to_string(step));

  std::string received;
  std::thread reader([&] {
    const int descriptor = open(pipe.c_str(), O_RDONLY);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    std::array<char, 4096> block;
    for (ssize_t count = 0; received.size() < expected.size() && (count = read(descriptor, block.data(), 4096)) > 0;)
      received.append(block.data(), count);
    close(descriptor);
  });
  const auto sink = open_outputs({.out = pipe});
  TensorEvent event = event_for("t", tensor);
  for (event.moment.step = 1; event.moment.step <= kSteps; ++event.moment.step) sink->write(event);
  sink->flush();
  reader.join();
  CHECK((received == expected));
  CHECK_FALSE(sink->closed());
  sink->write(event);
  sink->flush();
  CHECK(sink->closed());
}

TEST_CASE("after a failed write the file holds every whole record that fitted", "[threads]") {
  const Scratch scratch;
  const Tensor tensor = counting({GENERATE(3, 20000)});
  const std::string line = written(event_for("t", tensor));
  const size_t limit = GENERATE(10, 1000, 70000, 500000);
  ThreadPool pool(2);
  TensorEvent event = event_for("t", tensor);
  ThreadPool* const lent = GENERATE(false, true) ? &pool : nullptr;
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit tight{limit, before.rlim_max};
  bool failed = false;
  setrlimit(RLIMIT_FSIZE, &tight);
  try {
    const auto sink = open_outputs({.out = scratch.path("out")});
    sink->lend_pool(lent);
    for (size_t size = 0; size < 2 * limit; size += line.size()) sink->write(event);
    sink->flush();
  } catch (const EnvironmentError&) {
    failed = true;
  }
  setrlimit(RLIMIT_FSIZE, &before);
  CHECK(failed);
  CHECK(content_of(scratch.path("out")).size() == limit / line.size() * line.size());
}

TEST_CASE("an input is never overwritten") {
  const Scratch scratch;
  const std::string data = scratch.write("data.csv", "a,b\n");
  CHECK_THROWS_AS(open_outputs({.out = scratch.path("./data.csv"), .inputs = {data}}), InputError);
  CHECK_THROWS_AS(open_outputs({.out = data, .npy = data + "/folder"}), InputError);
  CHECK(content_of(data) == "a,b\n");
}

}  // namespace
}  // namespace tapdbg
