#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tapdbg {

// Where the files of a recording are.
struct RecordingFolder {
  explicit RecordingFolder(const std::string& name = ".");

  std::string manifest() const { return path + "/recording.json"; }
  std::string steps() const { return path + "/steps"; }
  std::string checkpoints() const { return path + "/checkpoints"; }
  std::string checkpoint(int64_t steps_done) const { return checkpoints() + "/" + std::to_string(steps_done); }
  std::string host() const { return path + "/host"; }
  // Those that exist.
  std::vector<std::string> files() const;

  std::string path;
};

// The files in `folder` whose names are numbers, in rising order.
std::vector<int64_t> numbered_files(const std::string& folder);

// Throws an InputError if writing `output` would harm any recording.
void refuse_writing_into_recording(const std::string& output);

}  // namespace tapdbg
