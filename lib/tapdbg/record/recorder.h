#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "tapdbg/base/file.h"
#include "tapdbg/record/folder.h"
#include "tapdbg/record/manifest.h"
#include "tapdbg/record/run.h"
#include "tapdbg/watch/event.h"

namespace tapdbg {

// The right to write to a recording. Take it before opening one to resume it.
using WriterLock = std::unique_ptr<InputFile>;
WriterLock lock_recording(const std::string& path);

// Refuses a path that is anything but an empty folder or a name for a new one.
void require_room_for_recording(const std::string& path);

// Writes a run's steps to a recording. Whenever the process dies, the folder is a recording of the steps up to some
// point: host results go out before their step's hash, and hashes before the checkpoint that follows them.
class Recorder {
 public:
  // Starts a recording with the run's next step.
  Recorder(const std::string& path, Run& run);
  // Adds to the recording that `run` was opened from, once it passes the last step there.
  Recorder(WriterLock lock, Run& run);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  // Runs steps as Watcher::run does, calling its argument after each whole one, validation included.
  using StepRunner = std::function<std::optional<Stop>(const std::function<void()>& on_step)>;
  // Records those steps and how they ended, be that by an exception.
  std::optional<Stop> record(const StepRunner& run_steps);
  // In place of record(): removes a new recording, and leaves a resumed one as it was.
  void abandon();

  // The steps between checkpoints at first, a power of two. The default suits the model's size.
  void set_min_spacing(int64_t steps) { min_spacing_ = steps; }

 private:
  Recorder(RecordingFolder folder, Manifest manifest, Run& run);
  void create(const RecordingFolder& folder);
  void reopen();
  void add_step();
  void finish(Ending ending);
  void write_entries();
  void write_checkpoint();
  void thin_checkpoints(int64_t spacing) const;

  Trainer& trainer_;
  RecordingFolder folder_;
  Manifest manifest_;
  std::function<void(const Program&)> previous_after_step_;
  RecordedHost* host_;
  bool resumed_ = false;
  bool made_folder_ = false;
  WriterLock lock_;
  std::optional<OutputFile> steps_;
  bool writing_ = false;  // It stays set if the write fails.

  uint32_t latest_hash_ = 0;
  std::string entries_;  // Not yet written.
  int64_t written_at_ = 0;
  int64_t min_spacing_;
  std::string checkpoint_;
};

}  // namespace tapdbg
