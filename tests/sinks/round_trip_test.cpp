#include <bit>
#include <catch2/catch.hpp>
#include <cmath>
#include <random>

#include "support/events.h"
#include "support/scratch.h"
#include "tapdbg/sinks/outputs.h"
#include "tapdbg/stream/record_text.h"
#include "tapdbg/stream/stream_reader.h"

namespace tapdbg {
namespace {

Tensor random_tensor(std::mt19937_64& random) {
  Shape shape(random() % 4);
  for (int64_t& size : shape) size = static_cast<int64_t>(random() % 5);
  if (random() % 100 == 0) shape = {300, 100};  // Longer than the reader's buffer.
  Tensor tensor(shape, static_cast<DType>(random() % 3));
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const auto real = std::bit_cast<float>(static_cast<uint32_t>(random()));
    if (tensor.dtype() == DType::int64) tensor.integers()[i] = static_cast<int64_t>(random());
    if (tensor.dtype() == DType::float32) tensor.floats()[i] = std::isnan(real) ? -0.0F : real;
    if (tensor.dtype() == DType::boolean) tensor.floats()[i] = real > 0 ? 1 : 0;
  }
  return tensor;
}

TEST_CASE("what was written is read back to the bit") {
  const Scratch scratch;
  std::mt19937_64 random(2);
  std::vector<Tensor> tensors(300);
  const std::string name = "x[\"é\\\n\"]";
  const auto sink = open_outputs({.out = scratch.path("s")});
  for (Tensor& tensor : tensors) sink->write(event_for(name, tensor = random_tensor(random), 9, {.hist = true}));
  sink->flush();

  StreamReader reader(scratch.path("s"));
  for (const Tensor& tensor : tensors) {
    const TensorEvent* event = reader.next();
    REQUIRE(event != nullptr);
    const Stats stats = compute_stats(tensor.view());
    REQUIRE((event->name == name && event->moment.step == 9 && event->tensor.dtype == tensor.dtype()));
    REQUIRE(to_string(event->tensor.shape) == to_string(tensor.shape()));
    REQUIRE(std::ranges::equal(event->tensor.bytes(), tensor.view().bytes()));
    REQUIRE((event->stats.finite == stats.finite && event->stats.zeros == stats.zeros));
    if (stats.finite > 0) REQUIRE(event->stats.norm == Approx(stats.norm).epsilon(1e-7).margin(1e-37));
    REQUIRE(reader.histogram().size() == kHistogramBins);
  }
  CHECK(reader.next() == nullptr);
}

}  // namespace
}  // namespace tapdbg
