#include "tapdbg/record/recorder.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <filesystem>

#include "tapdbg/base/embedded.h"
#include "tapdbg/base/hash.h"
#include "tapdbg/record/checkpoint.h"
#include "tapdbg/record/encoding.h"
#include "tapdbg/record/recorded_host.h"
#include "tapdbg/record/recording.h"
#include "tapdbg/record/step_hash.h"

namespace tapdbg {
namespace {

namespace fs = std::filesystem;

// The clock decides only when hashes are written, never what a file holds. The coarse one costs a few nanoseconds.
constexpr int64_t kMillisecondsPerWrite = 50;

int64_t coarse_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

// A checkpoint costs about a step's time for its bytes, and a fixed time for its file, which small steps must outweigh.
int64_t min_spacing_for(Trainer& trainer) {
  constexpr int64_t kElementsPerCheckpoint = int64_t{1} << 25;
  const std::unique_ptr<StepGraph> step = trainer.build(trainer.first_variant());
  int64_t elements = 0;
  for (size_t id = 0; id < step->graph.size(); ++id) elements += step->graph[id].size();
  int64_t spacing = 256;
  while (spacing * elements < kElementsPerCheckpoint) spacing *= 2;
  return spacing;
}

// The parts that resuming may change.
Manifest with_settings_of(Manifest manifest, const Trainer& trainer, const std::string& folder) {
  manifest.config = trainer.spec().config;
  manifest.max_steps = trainer.options().max_steps;
  manifest.stop_on_nonfinite = trainer.options().stop_on_nonfinite;
  manifest.ending = Ending::open;
  manifest.failed_check.reset();
  if (trainer.options().host) manifest.functions = trainer.options().host->functions();
  const bool has_files =
      !trainer.spec().weights.empty() ||
      std::ranges::any_of(manifest.data, [](const Fingerprint& file) { return !embedded_content(file.path); });
  std::error_code error;
  manifest.origin = has_files ? fs::weakly_canonical(fs::absolute(folder), error).string() : "";
  return manifest;
}

Manifest new_manifest(const Trainer& trainer, const std::string& folder) {
  Manifest manifest{.config = trainer.spec().config,
                    .data = trainer.data()->fingerprints(),
                    .first_step = trainer.steps_done() + 1,
                    .last_step = trainer.steps_done()};
  std::string identity;
  encode_checkpoint(trainer, 0, identity);
  identity += manifest.config.text([](const std::string&) { return ""; });
  for (const Fingerprint& file : manifest.data) put_number(identity, file.hash);
  manifest.id = hash_text(identity);
  return with_settings_of(std::move(manifest), trainer, folder);
}

[[noreturn]] void reject_occupied(const std::string& path) {
  std::error_code error;
  throw InputError("--record: {} is not empty; name a new folder{}", path,
                   fs::exists(RecordingFolder{path}.manifest(), error) ? ", or carry on with --resume" : "");
}

void remove_recording(const RecordingFolder& folder, bool with_folder) {
  std::error_code ignored;
  for (const std::string& file : folder.files()) fs::remove(file, ignored);
  for (const std::string& inner : {folder.checkpoints(), folder.host()}) fs::remove(inner, ignored);
  if (with_folder) fs::remove(folder.path, ignored);
}

}  // namespace

WriterLock lock_recording(const std::string& path) {
  auto lock = std::make_unique<InputFile>(Recording(path).folder.steps());
  if (!lock->try_lock()) throw InputError("{}: another tapdbg is writing to it; wait for that one, or stop it", path);
  return lock;
}

void require_room_for_recording(const std::string& path) {
  std::error_code error;
  if (path.empty()) throw InputError("--record: found an empty name, expected a folder");
  refuse_writing_into_recording(path);
  fs::path existing = fs::absolute(path);
  while (!fs::exists(existing, error) && existing.has_relative_path()) existing = existing.parent_path();
  if (!fs::is_directory(existing, error))
    throw InputError("--record: {} is a file; name a new or empty folder", existing.string());
  if (fs::exists(path, error) && !fs::is_empty(path, error)) reject_occupied(path);
  if (access(existing.c_str(), W_OK | X_OK) != 0)
    throw InputError("--record: the folder {} cannot be written", existing.string());
}

Recorder::Recorder(RecordingFolder folder, Manifest manifest, Run& run)
    : trainer_(run.trainer()),
      folder_(std::move(folder)),
      manifest_(std::move(manifest)),
      previous_after_step_(trainer_.after_step),
      host_(run.host()),
      min_spacing_(min_spacing_for(trainer_)) {
  trainer_.after_step = [this](const Program& program) {
    previous_after_step_(program);
    latest_hash_ = hash_of_step(program);
  };
}

Recorder::Recorder(const std::string& path, Run& run)
    : Recorder(RecordingFolder(path), new_manifest(run.trainer(), RecordingFolder(path).path), run) {
  require_room_for_recording(path);
  // A new folder gets its name last, so that it is never there in part.
  std::error_code error;
  made_folder_ = !fs::exists(folder_.path, error);
  const RecordingFolder draft{made_folder_ ? fmt::format("{}.{}.tmp", folder_.path, getpid()) : folder_.path};
  make_folder(draft.path);
  if (!fs::create_directory(draft.checkpoints(), error) && !error) reject_occupied(path);  // By a writer just now.
  try {
    create(draft);
    if (made_folder_) fs::rename(draft.path, folder_.path, error);
    if (error == std::errc::directory_not_empty) reject_occupied(path);
    if (error) throw EnvironmentError("{}: cannot be made: {}", path, error.message());
  } catch (...) {
    remove_recording(draft, made_folder_);
    throw;
  }
}

void Recorder::create(const RecordingFolder& folder) {
  const OutputFile steps(folder.steps());
  lock_ = std::make_unique<InputFile>(folder.steps());
  lock_->try_lock();
  encode_checkpoint(trainer_, manifest_.id, checkpoint_);
  publish_file(folder.checkpoint(manifest_.last_step), checkpoint_);
  if (host_ != nullptr) host_->record_to(folder, manifest_.id);  // Without the shapes, no graph can be built.
  publish_file(folder.manifest(), encode_manifest(manifest_));
}

Recorder::Recorder(WriterLock lock, Run& run)
    : Recorder(run.recording()->folder,
               with_settings_of(run.recording()->manifest, run.trainer(), run.recording()->folder.path), run) {
  lock_ = std::move(lock);
  resumed_ = true;
}

// Drops what a killed writer left in part, makes up for a checkpoint that it died in, and marks the recording as
// growing.
void Recorder::reopen() {
  steps_->cut_to((manifest_.last_step - manifest_.first_step + 1) * kStepEntrySize);
  std::error_code ignored;
  for (const std::string& file : folder_.files())
    if (file.ends_with(".tmp")) fs::remove(file, ignored);
  if (trainer_.steps_done() == manifest_.last_step) write_checkpoint();
  publish_file(folder_.manifest(), encode_manifest(manifest_));
}

Recorder::~Recorder() { trainer_.after_step = previous_after_step_; }

std::optional<Stop> Recorder::record(const StepRunner& run_steps) {
  steps_.emplace(folder_.steps(), OutputFile::Mode::append);
  if (resumed_) reopen();
  std::optional<Stop> stop;
  try {
    if (host_ != nullptr) host_->record_to(folder_, manifest_.id);
    stop = run_steps([this] { add_step(); });
  } catch (...) {
    finish(Ending::interrupted);
    throw;
  }
  if (stop && std::holds_alternative<NonFinite>(*stop)) {
    finish(Ending::nonfinite);
    return stop;
  }
  if (stop) {
    add_step();
    manifest_.failed_check = std::get<FailedCheck>(*stop);
  }
  finish(manifest_.last_step >= trainer_.last_step() ? Ending::finished : Ending::stopped);
  return stop;
}

// A resumed run may repeat recorded steps first, for the history of its watches.
void Recorder::add_step() {
  if (trainer_.steps_done() != manifest_.last_step + 1) return;
  put_number(entries_, step_entry(latest_hash_, ++manifest_.last_step, manifest_.id));
  const int64_t steps = manifest_.last_step - manifest_.first_step + 1;
  const bool is_multiple = (steps & (min_spacing_ - 1)) == 0;
  if (is_multiple && steps % checkpoint_spacing(steps, min_spacing_) == 0) {
    write_checkpoint();
  } else if (coarse_milliseconds() - written_at_ >= kMillisecondsPerWrite) {
    write_entries();
  }
}

void Recorder::write_entries() {
  writing_ = true;
  steps_->write(entries_);
  writing_ = false;
  entries_.clear();
  written_at_ = coarse_milliseconds();
}

void Recorder::write_checkpoint() {
  write_entries();
  writing_ = true;
  encode_checkpoint(trainer_, manifest_.id, checkpoint_);
  publish_file(folder_.checkpoint(manifest_.last_step), checkpoint_);
  writing_ = false;
  thin_checkpoints(checkpoint_spacing(manifest_.last_step - manifest_.first_step + 1, min_spacing_));
}

void Recorder::thin_checkpoints(int64_t spacing) const {
  std::error_code ignored;
  for (const int64_t steps_done : numbered_files(folder_.checkpoints()))
    if (steps_done != manifest_.last_step && (steps_done - manifest_.first_step + 1) % spacing != 0)
      fs::remove(folder_.checkpoint(steps_done), ignored);
}

void Recorder::finish(Ending ending) {
  if (writing_) return;  // After a failed write, the folder tells the truth as it is.
  // An error may have left the trainer at another step.
  if (trainer_.steps_done() == manifest_.last_step) {
    write_checkpoint();
  } else {
    write_entries();
  }
  steps_->flush();
  manifest_.ending = ending;
  publish_file(folder_.manifest(), encode_manifest(manifest_));
}

void Recorder::abandon() {
  if (!resumed_) remove_recording(folder_, made_folder_);
}

}  // namespace tapdbg
