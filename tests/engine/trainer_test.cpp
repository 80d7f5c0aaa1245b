#include "tapdbg/engine/trainer.h"

#include <atomic>
#include <catch2/catch.hpp>
#include <cstdlib>
#include <new>

namespace {

std::atomic<int64_t> allocations{0};

void* counted_allocation(size_t size) {
  ++allocations;
  return std::malloc(size);
}

}  // namespace

// Every form that ends in the plain `delete` is replaced, or a sanitizer would see them mixed.
__attribute__((noinline)) void* operator new(size_t size) { return counted_allocation(size); }
__attribute__((noinline)) void* operator new(size_t size, const std::nothrow_t&) noexcept {
  return counted_allocation(size);
}
__attribute__((noinline)) void operator delete(void* memory) noexcept { std::free(memory); }
__attribute__((noinline)) void operator delete(void* memory, size_t) noexcept { std::free(memory); }
__attribute__((noinline)) void operator delete(void* memory, const std::nothrow_t&) noexcept { std::free(memory); }

namespace tapdbg {
namespace {

// Wide enough that every kind of kernel is split among threads, and no size a multiple of a vector or a tile.
RunSpec wide_iris() {
  return RunSpec(Config::load("example:iris.json").with("batch_size=53").with(R"(model=[
      {"type": "dense", "units": 301, "activation": "gelu"}, {"type": "dropout", "rate": 0.2},
      {"type": "batch_normalization"}, {"type": "dense", "units": 263, "activation": "tanh"},
      {"type": "layer_normalization"}, {"type": "dense", "units": 3, "activation": "softmax"}])"));
}

void train_for(Trainer& trainer, int steps) {
  for (int i = 0; i < steps; ++i) trainer.train();
}

}  // namespace

TEST_CASE("threads and eager mode change no bit of the weights", "[threads]") {
  Trainer reference(wide_iris(), {});
  const std::string start = reference.encoded_weights();
  train_for(reference, 4);
  REQUIRE(reference.encoded_weights() != start);
  for (const EngineOptions& options :
       std::vector<EngineOptions>{{.threads = 2}, {.threads = 5}, {.threads = 3, .eager = true}}) {
    Trainer other(wide_iris(), options);
    train_for(other, 4);
    CHECK((other.encoded_weights() == reference.encoded_weights()));
  }
}

TEST_CASE("a training step allocates nothing") {
  Trainer trainer(wide_iris(), {.threads = 2});
  train_for(trainer, 3);  // Compiles the whole batch and the short one.
  const int64_t before = allocations;
  train_for(trainer, 70);  // Past a snapshot.
  CHECK(allocations == before);
  CHECK(trainer.steps_done() == 73);
}

TEST_CASE("a restored state runs on to the same bits, epoch means included") {
  Trainer trainer(wide_iris(), {});
  train_for(trainer, 4);
  State middle;
  trainer.save(middle);
  train_for(trainer, 2);
  Trainer other(wide_iris(), {}, trainer.data());
  other.restore(middle);
  train_for(other, 2);
  CHECK((other.encoded_weights() == trainer.encoded_weights()));
  CHECK(other.epoch_means().value(0) == trainer.epoch_means().value(0));
}

TEST_CASE("a step that is not finite is undone") {
  const RunSpec spec(Config::load("example:iris.json").with("optimizer.learning_rate=0.01 / (70 - step)"));
  Trainer failing(spec, {});
  while (failing.train()) REQUIRE(failing.steps_done() < 70);
  Trainer shorter(spec, {});
  train_for(shorter, 69);
  CHECK(failing.steps_done() == 69);
  CHECK((failing.encoded_weights() == shorter.encoded_weights()));
}

}  // namespace tapdbg
