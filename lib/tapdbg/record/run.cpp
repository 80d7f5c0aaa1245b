#include "tapdbg/record/run.h"

#include <filesystem>

#include "tapdbg/base/interrupt.h"

namespace tapdbg {

class Recording {};

bool is_recording(const std::string& path) {
  std::error_code error;
  return std::filesystem::is_directory(path, error);
}

Run::Run(Config config, EngineOptions options, const Data* loaded)
    : trainer_(std::make_unique<Trainer>(RunSpec(std::move(config)), std::move(options), loaded)) {
  start_here();
}

Run::Run(const std::string& folder, EngineOptions) { throw InputError("{}: recordings cannot be read yet", folder); }

Run::~Run() = default;

void Run::start_here() {
  first_step_ = trainer_->steps_done() + 1;
  trainer_->save(start_.emplace());
  trainer_->after_step = [this](const Program&) {
    if (trainer_->steps_done() % 256 == 0) cache_.remember(*trainer_);
  };
}

int64_t Run::last_step() const { return trainer_->last_step(); }

std::optional<int64_t> Run::nonfinite_step() const { return std::nullopt; }

bool Run::seek(int64_t steps_done) {
  if (steps_done < first_step_ - 1 || steps_done > last_step())
    throw InputError("this run has the steps from {} to {}", first_step_, last_step());
  const State* nearest = cache_.at_or_before(steps_done);
  if (nearest == nullptr) nearest = &*start_;
  if (trainer_->steps_done() > steps_done || trainer_->steps_done() < nearest->steps_done) trainer_->restore(*nearest);
  while (trainer_->steps_done() < steps_done) {
    check_interrupt();
    trainer_->require_trainable();
    if (!trainer_->train()) return false;
    const int64_t now = trainer_->steps_done();
    if (steps_done - now < (now & -now)) cache_.remember(*trainer_);
  }
  return true;
}

std::vector<std::string> Run::files() const {
  std::vector<std::string> files = trainer_->data() != nullptr ? trainer_->data()->files() : std::vector<std::string>();
  if (trainer_->spec().weights) files.push_back(*trainer_->spec().weights);
  return files;
}

std::unique_ptr<Run> Run::fork(const Config& changed) const {
  auto child = std::make_unique<Run>(changed, trainer_->options());
  State state;
  trainer_->save(state);
  child->trainer_->restore(state);
  child->start_here();
  return child;
}

}  // namespace tapdbg
