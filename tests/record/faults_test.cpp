// Whatever happens to a recording's files, it gives a clear error or a correct shorter run, and never wrong values.

#include <unistd.h>

#include <catch2/catch.hpp>
#include <cerrno>
#include <filesystem>
#include <set>

#include "support/scratch.h"
#include "tapdbg/record/checkpoint.h"
#include "tapdbg/record/recorder.h"
#include "tapdbg/record/recording.h"
#include "tapdbg/watch/watcher.h"

namespace {

// Asked in the middle of each write, and ahead of each rename.
std::function<bool()> disk_is_full;

bool fails_now() {
  if (!disk_is_full || !disk_is_full()) return false;
  errno = ENOSPC;
  return true;
}

}  // namespace

ssize_t real_write(int file, const char* bytes, size_t size) asm("__real_write");
ssize_t faulty_write(int file, const char* bytes, size_t size) asm("__wrap_write");
int real_rename(const char* from, const char* to) asm("__real_rename");
int faulty_rename(const char* from, const char* to) asm("__wrap_rename");

ssize_t faulty_write(int file, const char* bytes, size_t size) {
  const ssize_t half = real_write(file, bytes, size / 2);
  if (half < 0 || fails_now()) return -1;
  return half + real_write(file, bytes + half, size - half);
}

int faulty_rename(const char* from, const char* to) { return fails_now() ? -1 : real_rename(from, to); }

namespace tapdbg {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kSteps = 8;

// twice(a), which is its own gradient.
class Doubler : public Host {
 public:
  std::vector<std::string> functions() const override { return {"twice"}; }
  bool has_gradient(const std::string&) override { return true; }
  Shape result_shape(const HostCall& call) override {
    return {call.inputs[0].shape.begin(), call.inputs[0].shape.end()};
  }
  Tensor call(const HostCall& call) override {
    Tensor result(result_shape(call));
    std::ranges::transform(call.inputs.back().floats(), result.floats().begin(), [](float a) { return 2 * a; });
    return result;
  }
};

// The watched bytes of each step.
struct Trace : Sink {
  void write(const TensorEvent& event) override {
    steps[event.moment.step].append(static_cast<const char*>(event.tensor.data), event.tensor.bytes().size());
  }
  void write(const Stop&) override { FAIL("the run stopped"); }
  void flush() override {}

  std::map<int64_t, std::string> steps;
};

WatchOptions watching() { return {.watches = {{"layer3"}, {"layer1.kernel.grad"}, {"layer4.bias.m"}, {"val_loss"}}}; }

Trace record_rest(Run& run, Recorder& recorder) {
  Trace trace;
  Watcher watcher(run.trainer(), watching());
  recorder.set_min_spacing(2);
  recorder.record([&](const std::function<void()>& on_step) { return watcher.run(trace, kSteps, on_step); });
  return trace;
}

Trace record(const std::string& folder) {
  Run run(Config::load("example:iris.json").with("epochs=2").with(R"x(model=[
      {"type": "dense", "units": 2}, {"type": "dropout", "rate": 0.2}, {"type": "lambda", "expr": "twice(input)"},
      {"type": "dense", "units": 3, "activation": "softmax"}])x"),
          {.host = std::make_shared<Doubler>()});
  Recorder recorder(folder, run);
  return record_rest(run, recorder);
}

void resume(const std::string& folder) {
  WriterLock lock = lock_recording(folder);
  Run run(folder, {.host = std::make_shared<Doubler>()});
  run.seek(run.last_step());
  Recorder recorder(std::move(lock), run);
  record_rest(run, recorder);
}

// Returns the recording's last step. Whatever it shows before it throws must be right too.
int64_t replay_and_compare(const std::string& folder, const Trace& truth, int64_t skipped = 0) {
  Run run(folder, {});
  run.seek(std::min(skipped, run.last_step()));
  Watcher watcher(run.trainer(), watching());
  Trace trace;
  watcher.run(trace, run.last_step(), [&] {
    const int64_t step = run.trainer().steps_done();
    REQUIRE(trace.steps.at(step) == truth.steps.at(step));
  });
  return run.last_step();
}

std::map<std::string, std::string> contents_of(const std::string& folder) {
  std::map<std::string, std::string> contents;
  for (const auto& entry : fs::recursive_directory_iterator(folder))
    if (entry.is_regular_file()) contents[entry.path().lexically_relative(folder)] = read_file(entry.path(), 1 << 20);
  return contents;
}

struct WholeRecording {
  // Returns the steps that `broken` held.
  int64_t require_mendable(const std::string& broken) const {
    const int64_t steps = replay_and_compare(broken, truth);
    resume(broken);
    REQUIRE(contents_of(broken) == files);
    return steps;
  }

  // Empty if there was none.
  std::string error_with(const std::string& name, const std::optional<std::string>& content) const {
    fs::remove(folder + "/" + name);
    if (content) scratch.write("whole/" + name, *content);
    std::string message;
    try {
      for (const int64_t skipped : {0, 5}) {
        const int64_t steps = replay_and_compare(folder, truth, skipped);
        REQUIRE(steps == kSteps);
      }
    } catch (const InputError& error) {
      message = error.what();
    }
    scratch.write("whole/" + name, files.at(name));
    return message;
  }

  Scratch scratch;
  std::string folder = scratch.path("whole");
  Trace truth = record(folder);
  std::map<std::string, std::string> files = contents_of(folder);
};

// Every byte of a file's ends, and a spread of the others.
std::vector<size_t> some_offsets(size_t size) {
  std::vector<size_t> offsets;
  for (size_t at = 0; at < size; ++at)
    if (at < 4 || at + 4 >= size || at % (size / 24 | 1) == 0) offsets.push_back(at);
  return offsets;
}

std::string flipped(std::string bytes, size_t at) {
  bytes[at] = static_cast<char>(bytes[at] ^ 1 << at % 8);
  return bytes;
}

TEST_CASE_METHOD(WholeRecording,
                 "after any failed write, a recording is a shorter run that resumes to the same files") {
  const bool stays_full = GENERATE(false, true);
  std::set<int64_t> lengths;
  for (int failing = 1;; ++failing) {
    CAPTURE(stays_full, failing);
    const std::string broken = scratch.path(std::to_string(failing));
    int writes = 0;
    disk_is_full = [&] { return ++writes == failing || (stays_full && writes > failing); };
    std::string message;
    try {
      record(broken);
    } catch (const EnvironmentError& error) {
      message = error.what();
    }
    disk_is_full = {};
    if (writes < failing) break;
    REQUIRE_THAT(message, Catch::Contains("No space left"));
    lengths.insert(fs::exists(broken) ? require_mendable(broken) : -1);
  }
  CHECK(lengths.contains(-1));  // A recording that could not be begun leaves no folder.
  CHECK(lengths.contains(0));
  CHECK(lengths.contains(kSteps));
  CHECK(lengths.size() > 4);
}

TEST_CASE_METHOD(WholeRecording,
                 "a writer that dies in any write leaves a shorter run that resumes to the same files") {
  const std::string growing = scratch.path("growing");
  std::vector<std::string> remains;
  disk_is_full = [&] {
    if (fs::exists(growing))
      fs::copy(growing, remains.emplace_back(scratch.path(std::to_string(remains.size()))),
               fs::copy_options::recursive);
    return false;
  };
  record(growing);
  disk_is_full = {};
  std::set<int64_t> lengths;
  for (const std::string& broken : remains) lengths.insert(require_mendable(broken));
  CHECK(lengths.size() > 3);
}

TEST_CASE_METHOD(WholeRecording, "a file that is cut or corrupted is named in an error") {
  REQUIRE(files.size() == 7);  // The manifest, the steps, three checkpoints and the host's two.
  for (const auto& file : files) {
    const std::string& name = file.first;
    const std::string& bytes = file.second;
    for (const size_t at : some_offsets(bytes.size())) {
      CAPTURE(name, at);
      // A host file also holds answers that this replay does not ask for, and may end after any entry.
      const bool is_host = name.starts_with("host");
      const std::string cut = error_with(name, bytes.substr(0, at));
      CHECK((cut.find(is_host ? "--function twice" : name + ": is damaged") != std::string::npos ||
             (is_host && cut.empty())));
      const std::string corrupt = error_with(name, flipped(bytes, at));
      CHECK((corrupt.find(name + ": is ") != std::string::npos || (is_host && corrupt.empty())));
    }
  }
}

TEST_CASE_METHOD(WholeRecording, "only the later checkpoints can be done without") {
  for (const auto& file : files) {
    CAPTURE(file.first);
    const bool spare = file.first.starts_with("checkpoints/") && file.first != "checkpoints/0";
    CHECK(error_with(file.first, std::nullopt).empty() == spare);
  }
}

TEST_CASE_METHOD(WholeRecording, "no byte of a manifest or a checkpoint changes unnoticed") {
  const std::string& manifest = files.at("recording.json");
  const uint64_t id = decode_manifest(manifest, "").id;
  for (size_t at = 0; at < manifest.size(); ++at) {
    CHECK_THROWS_AS(decode_manifest(manifest.substr(0, at), ""), InputError);
    CHECK_THROWS_AS(decode_manifest(flipped(manifest, at), ""), InputError);
  }
  const std::string& checkpoint = files.at("checkpoints/4");
  CHECK(decode_checkpoint(checkpoint, id, "").steps_done == 4);
  CHECK_THROWS_AS(decode_checkpoint(checkpoint, id + 1, ""), InputError);
  for (size_t at = 0; at < checkpoint.size(); ++at) {
    CHECK_THROWS_AS(decode_checkpoint(checkpoint.substr(0, at), id, ""), InputError);
    CHECK_THROWS_AS(decode_checkpoint(flipped(checkpoint, at), id, ""), InputError);
  }
}

TEST_CASE_METHOD(WholeRecording, "a run that computes otherwise is a mismatch, not damage") {
  const auto replay_with = [&](const char* change, int64_t skipped) {
    auto recording = std::make_unique<Recording>(folder);
    recording->manifest.config = recording->manifest.config.with(change);
    Run run(std::move(recording), {.host = std::make_shared<Doubler>()});
    run.seek(skipped);
    while (run.trainer().steps_done() < kSteps) run.trainer().train();
  };
  CHECK_THROWS_WITH(replay_with("optimizer.learning_rate=0.02", 0), Catch::Contains("mismatch at step 2: the rows"));
  CHECK_THROWS_WITH(replay_with("optimizer.learning_rate=where(step == 8, 0.02, 0.01)", 5),
                    Catch::Contains("mismatch at step 8: the weights"));
}

TEST_CASE_METHOD(WholeRecording, "seeking in any order reaches the same state") {
  Run run(folder, {});
  std::vector<std::string> weights{run.trainer().encoded_weights()};
  while (run.trainer().steps_done() < kSteps && run.trainer().train())
    weights.push_back(run.trainer().encoded_weights());
  for (const int64_t step : {3, 8, 0, 7, 6, 5, 1, 4, 2}) {
    REQUIRE(run.seek(step));
    CHECK(run.trainer().encoded_weights() == weights.at(step));
  }
  CHECK_THROWS_AS(run.seek(kSteps + 1), InputError);
}

TEST_CASE("ten times the steps take less than three times the checkpoints") {
  const auto kept = [](int64_t steps) { return steps / checkpoint_spacing(steps, 256) + 2; };
  CHECK(checkpoint_spacing(2345, 256) == 256);
  for (int64_t steps = 2000; steps < 1'000'000'000; steps += steps / 7) {
    CAPTURE(steps);
    CHECK(kept(10 * steps) < 3 * kept(steps));
    CHECK(checkpoint_spacing(steps + steps / 7, 256) % checkpoint_spacing(steps, 256) == 0);
  }
}

}  // namespace
}  // namespace tapdbg
