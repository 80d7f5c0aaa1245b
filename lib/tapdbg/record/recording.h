#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tapdbg/base/file.h"
#include "tapdbg/engine/trainer.h"
#include "tapdbg/record/folder.h"
#include "tapdbg/record/manifest.h"

namespace tapdbg {

// A recording, open for reading. It holds the steps that were there when it was opened. Whatever is wrong with it is an
// InputError, from the first call that needs that part.
class Recording {
 public:
  explicit Recording(const std::string& path);

  // The config's data. Refuses files that are not the recorded ones.
  std::unique_ptr<Data> load_data(const RunSpec& spec) const;

  // The steps done at the latest checkpoint that is not past `steps_done`.
  int64_t checkpoint_at_or_before(int64_t steps_done);
  // For restore_checkpoint.
  State read_checkpoint(int64_t steps_done) const;
  // Refuses a step that the trainer has just run, unless it went as recorded or is past the recording's end.
  void check_step(const Trainer& trainer, const Program& program);

  const RecordingFolder folder;
  Manifest manifest;  // With the config's paths as they are now, and its last step in any case.

 private:
  uint64_t recorded_entry(int64_t step);
  void check_state(const Trainer& trainer) const;
  [[noreturn]] void reject_mismatch(int64_t step, std::string_view what) const;

  InputFile steps_;
  std::string entries_;  // A part of the file of steps.
  uint64_t entries_offset_ = 0;
  std::vector<int64_t> checkpoints_;
};

}  // namespace tapdbg
