#include "tapdbg/record/run.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/record/checkpoint.h"
#include "tapdbg/record/recorded_host.h"
#include "tapdbg/record/recording.h"

namespace tapdbg {
namespace {

// A long run forward leaves states this far apart.
constexpr int64_t kStepsPerCachedState = 256;

// A mean that the earlier steps of this epoch did not add to is unknown until the next epoch.
std::vector<double> carried_totals(const Trainer& from, const Trainer& to) {
  const bool same_epochs = from.calendar() == to.calendar();
  return to.epoch_means().carried_from(same_epochs ? &from.epoch_means() : nullptr);
}

bool loads_same_data(const RunSpec& a, const RunSpec& b) {
  return a.data && b.data && a.seed == b.seed && a.config.root().json()["data"] == b.config.root().json()["data"];
}

// A fork has no more use for its parent's starting weights, which may be gone. Newly named ones replace the run's.
Config with_new_weights_only(const RunSpec& fork, const RunSpec& parent) {
  Config config = fork.config;
  for (const WeightsFile& file : fork.weights) {
    const auto is_same = [&](const WeightsFile& old) { return old.path == file.path && old.model == file.model; };
    if (std::ranges::any_of(parent.weights, is_same))
      config = config.with(file.model.empty() ? "weights=null" : "weights." + file.model + "=null");
  }
  return config;
}

}  // namespace

bool is_recording(const std::string& path) {
  std::error_code error;
  return std::filesystem::is_directory(path, error);
}

Run::Run(Config config, EngineOptions options, const Data* loaded) : given_options_(options) {
  if (options.host) host_ = std::make_shared<RecordedHost>(options.host);
  make_trainer(RunSpec(std::move(config)), std::move(options), loaded, nullptr);
  keep_starting_state();
}

Run::Run(const std::string& folder, EngineOptions options)
    : Run(std::make_unique<Recording>(folder), std::move(options)) {}

Run::Run(std::unique_ptr<Recording> recording, EngineOptions options)
    : given_options_(options), recording_(std::move(recording)), first_step_(recording_->manifest.first_step) {
  const Manifest& manifest = recording_->manifest;
  options.stop_on_nonfinite = options.stop_on_nonfinite && manifest.stop_on_nonfinite;
  if (manifest.max_steps)
    options.max_steps = std::min(*manifest.max_steps, options.max_steps.value_or(*manifest.max_steps));
  if (options.host || !manifest.functions.empty()) {
    host_ = std::make_shared<RecordedHost>(options.host);
    host_->read_from(recording_->folder, manifest.id, manifest.functions);
  }
  State start = recording_->read_checkpoint(first_step_ - 1);
  RunSpec spec(manifest.config);
  const std::unique_ptr<Data> data = recording_->load_data(spec);
  make_trainer(std::move(spec), std::move(options), data.get(), &start);
  // The last checkpoint tells the trainer whether the run stopped early.
  if (trainer_->may_stop_early())
    restore_checkpoint(recording_->read_checkpoint(recording_->checkpoint_at_or_before(manifest.last_step)), *trainer_);
  restore_checkpoint(std::move(start), *trainer_);
}

Run::~Run() {
  if (host_) host_->set_step_counter({});  // Other trainers may share the host.
}

void Run::make_trainer(RunSpec spec, EngineOptions options, const Data* loaded, const State* start) {
  options.host = host_;
  trainer_ = std::make_unique<Trainer>(std::move(spec), std::move(options), loaded, start);
  if (host_) host_->set_step_counter([this] { return trainer_->steps_done(); });
  trainer_->after_step = [this](const Program& program) {
    if (recording_) recording_->check_step(*trainer_, program);
    if (cache_ && trainer_->steps_done() % kStepsPerCachedState == 0) cache_->remember(*trainer_);
  };
}

void Run::keep_starting_state() {
  first_step_ = trainer_->steps_done() + 1;
  trainer_->save(start_ ? *start_ : start_.emplace());
}

int64_t Run::last_step() const {
  const int64_t last = recording_ ? nonfinite_step().value_or(recording_->manifest.last_step) : trainer_->last_step();
  return std::max(first_step_ - 1, std::min(last, trainer_->last_step()));
}

std::optional<int64_t> Run::nonfinite_step() const {
  if (!recording_ || recording_->manifest.ending != Ending::nonfinite) return std::nullopt;
  const int64_t step = recording_->manifest.last_step + 1;
  return step <= trainer_->last_step() ? std::optional(step) : std::nullopt;
}

// To the latest known state that is not past `steps_done`, which may be the one that the trainer is in.
void Run::restore_nearest_state(int64_t steps_done) {
  int64_t best = trainer_->steps_done() <= steps_done ? trainer_->steps_done() : -1;
  const State* kept = cache_ ? cache_->at_or_before(steps_done) : nullptr;
  if (kept == nullptr && start_) kept = &*start_;
  if (kept != nullptr && kept->steps_done <= best) kept = nullptr;
  if (kept != nullptr) best = kept->steps_done;
  if (const int64_t checkpoint = recording_ ? recording_->checkpoint_at_or_before(steps_done) : -1; checkpoint > best) {
    restore_checkpoint(recording_->read_checkpoint(checkpoint), *trainer_);
  } else if (kept != nullptr) {
    trainer_->restore(*kept);
  } else if (best < 0) {
    throw std::logic_error("a run that keeps no states cannot go back");
  }
}

int64_t Run::last_step_up_to(int64_t step) {
  const bool is_open = !recording_ && trainer_->may_stop_early() && !trainer_->stops_early();
  if (is_open && trainer_->steps_done() < std::min(step, last_step()) - 1) advance_to(std::min(step, last_step()) - 1);
  return std::min(step, last_step());
}

bool Run::seek(int64_t steps_done) {
  if (steps_done >= first_step_ - 1 && steps_done <= last_step() && !advance_to(steps_done)) return false;
  if (trainer_->steps_done() != steps_done || steps_done > last_step())
    throw InputError("this run has the steps from {} to {}", first_step_, last_step());
  return true;
}

// Ends sooner at an early stop, or, returning false, ahead of a non-finite step.
bool Run::advance_to(int64_t steps_done) {
  if (steps_done == trainer_->steps_done()) return true;
  trainer_->require_trainable();
  restore_nearest_state(steps_done);
  while (trainer_->steps_done() < std::min(steps_done, trainer_->last_step())) {
    check_interrupt();
    if (!trainer_->train()) return false;
    // The target with its low bits cleared: then each of many steps back costs only a few steps forward.
    const int64_t now = trainer_->steps_done();
    if (cache_ && steps_done - now < (now & -now)) cache_->remember(*trainer_);
  }
  return true;
}

void Run::keep_no_states() {
  cache_.reset();
  start_.reset();
}

std::vector<std::string> Run::files() const {
  std::vector<std::string> files = recording_ ? recording_->folder.files() : std::vector<std::string>();
  if (trainer_->data() != nullptr)
    for (std::string& file : trainer_->data()->files()) files.push_back(std::move(file));
  for (const WeightsFile& file : trainer_->spec().weights) files.push_back(file.path);
  return files;
}

std::unique_ptr<Run> Run::fork(const Config& changed) const {
  const RunSpec spec(changed);
  EngineOptions options = given_options_;
  options.host = host_ ? host_->for_fork() : nullptr;
  auto child = std::make_unique<Run>(with_new_weights_only(spec, trainer_->spec()), std::move(options),
                                     loads_same_data(spec, trainer_->spec()) ? trainer_->data() : nullptr);
  State state;
  trainer_->save(state);
  state.epoch_sums = carried_totals(*trainer_, child->trainer());
  for (const Variables::Variable& variable : child->trainer().variables().all())
    if (variable.given) std::erase_if(state.variables, [&](const auto& saved) { return saved.first == variable.name; });
  child->trainer().restore(state);
  child->keep_starting_state();
  return child;
}

}  // namespace tapdbg
