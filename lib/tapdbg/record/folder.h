#pragma once

#include <cstdint>
#include <string>
#include <string_view>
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

// The file appears whole or not at all, even if the process is killed. Unlike replace_file, it waits for no disk.
void publish_file(const std::string& path, std::string_view content);
void make_folder(const std::string& path);

// A file to read at any offset. One that cannot be opened is an InputError.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::string& path() const { return path_; }
  uint64_t size() const;
  // Fewer than `size` bytes only at the end of the file.
  std::string read(uint64_t offset, uint64_t size) const;
  // Takes the file's advisory lock, which lasts until this object or the process ends. False if another has it.
  bool try_lock() const;

 private:
  std::string path_;
  int descriptor_;
};

}  // namespace tapdbg
