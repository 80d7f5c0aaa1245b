#include "tapdbg/record/folder.h"

#include <algorithm>
#include <filesystem>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"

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
    if (const auto number = parse_count(name); number && name == std::to_string(*number)) numbers.push_back(*number);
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

}  // namespace tapdbg
