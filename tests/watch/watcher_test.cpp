#include "tapdbg/watch/watcher.h"

#include <catch2/catch.hpp>
#include <string>
#include <vector>

#include "support/runs.h"
#include "tapdbg/watch/sample_finder.h"

namespace tapdbg {
namespace {

using Lines = std::vector<std::string>;

class Transcript : public Sink {
 public:
  void write(const TensorEvent& event) override {
    lines.push_back(fmt::format("{} {}={}", to_string(event.moment.phase), event.name, event.tensor.at(0)));
  }
  void write(const Stop& stop) override {
    lines.push_back(fmt::format("{} fails at {}", std::get<FailedCheck>(stop).expression, moment_of(stop).step));
  }
  void flush() override {}

  Lines lines;
};

Lines transcript_of(WatchOptions options) {
  Trainer trainer(RunSpec(iris_with({"epochs=2"})), {});
  Transcript transcript;
  Watcher(trainer, std::move(options)).run(transcript, trainer.last_step());
  return transcript.lines;
}

// Of an expression's elements, on a batch of 4 rows of 4 features; -1 for none.
std::vector<int64_t> samples_of(const std::string& text) {
  Trainer trainer(RunSpec(iris_with({"batch_size=4"})), {});
  std::unique_ptr<StepGraph> step = trainer.build(trainer.variant_of_step(1));
  const Expr value = Query::parse(text, "test", *step).add_if_possible(*step);
  const Inspection inspection(trainer, std::move(step), {value});
  SampleFinder finder(inspection);
  std::vector<int64_t> samples(value.size());
  for (int64_t i = 0; i < value.size(); ++i) samples[i] = finder.sample_of({value, i}).value_or(-1);
  return samples;
}

}  // namespace

TEST_CASE("filters choose steps, and leave history as it is") {
  CHECK(transcript_of({.watches = {{"last=prev(step)"}}, .every = Cadence{3}, .steps = {4, 8}}) ==
        Lines{"train last=5"});
  CHECK(transcript_of({.watches = {{"step"}}, .when = "step % 4 == 1"}) == Lines{"train step=1", "train step=5"});
}

TEST_CASE("a break shows its step, and every assertion is judged") {
  CHECK(transcript_of({.watches = {{"step"}}, .every = Cadence{100}, .breaks = {"step > 2", "step > 1 + 1"}}) ==
        Lines{"train step=3", "step > 2 fails at 3"});
  CHECK(
      transcript_of({.watches = {{"step"}}, .every = Cadence{100}, .asserts = {"step < 2", "step > 2", "epoch < 2"}}) ==
      Lines{"step < 2 fails at 8", "epoch < 2 fails at 8"});
}

TEST_CASE("an element's sample is found wherever the batch axis has gone") {
  using Samples = std::vector<int64_t>;
  CHECK(samples_of("reshape(x[:, :2], [-1])") == Samples{0, 0, 1, 1, 2, 2, 3, 3});
  CHECK(samples_of("reshape(transpose(x[:, :2]), [-1])") == Samples{0, 1, 2, 3, 0, 1, 2, 3});
  CHECK(samples_of("mean(x[:, :2], axis=0)") == Samples{-1, -1});
  CHECK(samples_of("(x - mean(x, axis=0))[:, 0]") == Samples{0, 1, 2, 3});
  CHECK(samples_of("sum(take(x[:, 0], [[2, 1, 2], [3, 3, 3]]), axis=1)") == Samples{-1, 3});
  CHECK(samples_of("sum(concatenate([[[0], [0], [0], [0]], x, [[0], [0], [0], [0]]], axis=1), axis=1)") ==
        Samples{0, 1, 2, 3});
  CHECK(samples_of("where([1, 0, 0, 1], x[:, 0], -1e9)") == Samples{0, 1, 2, 3});
  CHECK(samples_of("sum(layer1.grad, axis=1)") == Samples{0, 1, 2, 3});
  CHECK(samples_of("layer1.bias.grad[:1]") == Samples{-1});
}

TEST_CASE("a name has its facts from where it was made") {
  Trainer trainer(RunSpec(iris_with({"model.layer1.name=first"})), {});
  const std::unique_ptr<StepGraph> step = trainer.build(trainer.variant_of_step(1));
  using Role = Name::Role;
  const auto [text, role, layer, has_batch_axis] = GENERATE(table<std::string, Role, std::string, bool>({
      {"x", Role::input, "", true},
      {"first", Role::activation, "first", true},
      {"layer1.pre", Role::internal, "first", true},
      {"first.grad", Role::gradient, "first", true},
      {"first.kernel", Role::weight, "first", false},
      {"layer2.bias.update", Role::update, "layer2", false},
      {"layer2.bias.m", Role::slot, "layer2", false},
      {"loss", Role::loss, "", false},
  }));
  const Name& name = *step->names.facts(text);
  CHECK(name.role == role);
  CHECK(name.layer == layer);
  CHECK(name.batch_axis.has_value() == has_batch_axis);
  CHECK(step->names.facts("layer2.kernel")->place == "model.layer2");
}

}  // namespace tapdbg
