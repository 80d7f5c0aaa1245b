#include "tapdbg/record/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"

namespace tapdbg {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> entries_of(const std::string& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator it(folder, error); it != fs::directory_iterator(); it.increment(error))
    entries.push_back(it->path());
  return entries;
}

}  // namespace

RecordingFolder::RecordingFolder(const std::string& name)
    : path(name.substr(0, std::max<size_t>(name.find_last_not_of('/') + 1, 1))) {}

std::vector<std::string> RecordingFolder::files() const {
  std::vector<std::string> all{manifest(), steps()};
  for (const std::string& folder : {checkpoints(), host()})
    for (const fs::path& file : entries_of(folder)) all.push_back(file);
  return all;
}

std::vector<int64_t> numbered_files(const std::string& folder) {
  std::vector<int64_t> numbers;
  for (const fs::path& file : entries_of(folder)) {
    const std::string name = file.filename();
    int64_t number = -1;
    std::from_chars(name.data(), name.data() + name.size(), number);
    if (number >= 0 && name == std::to_string(number)) numbers.push_back(number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

void refuse_writing_into_recording(const std::string& output) {
  std::error_code error;
  for (fs::path part = fs::weakly_canonical(fs::absolute(output, error), error); part.has_relative_path();
       part = part.parent_path()) {
    const RecordingFolder folder{part.parent_path()};
    const bool reserved =
        part == folder.manifest() || part == folder.steps() || part == folder.checkpoints() || part == folder.host();
    if (reserved && fs::exists(folder.manifest(), error) && fs::exists(folder.steps(), error))
      throw InputError("{}: belongs to a recording, and would be overwritten; choose another name", output);
  }
}

void publish_file(const std::string& path, std::string_view content) {
  const std::string draft = path + ".tmp";
  try {
    OutputFile(draft).write(content);
    if (std::rename(draft.c_str(), path.c_str()) != 0)
      throw EnvironmentError("{}: cannot be written: {}", path, std::strerror(errno));
  } catch (...) {
    std::remove(draft.c_str());
    throw;
  }
}

void make_folder(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw EnvironmentError("{}: cannot be made: {}", path, error.message());
}

InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) throw InputError("{}: cannot be read: {}", path_, std::strerror(errno));
}

InputFile::~InputFile() { close(descriptor_); }

uint64_t InputFile::size() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) throw EnvironmentError("{}: cannot be read: {}", path_, std::strerror(errno));
  return status.st_size;
}

std::string InputFile::read(uint64_t offset, uint64_t size) const {
  std::string bytes(size, '\0');
  size_t filled = 0;
  while (filled < size) {
    const ssize_t count = pread(descriptor_, &bytes[filled], size - filled, static_cast<off_t>(offset + filled));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw InputError("{}: cannot be read: {}", path_, std::strerror(errno));
    filled += std::max<ssize_t>(count, 0);
  }
  bytes.resize(filled);
  return bytes;
}

// A file system that has no locks is no reason to refuse.
bool InputFile::try_lock() const { return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

}  // namespace tapdbg
