#include "tapdbg/sinks/line_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "tapdbg/base/error.h"
#include "tapdbg/formats/gzip.h"

namespace tapdbg {

LineFile::LineFile(const std::optional<std::string>& path)
    : file_(path ? OutputFile(*path) : OutputFile::standard_output()),
      path_(path.value_or("/dev/stdout")),
      compressed_(path_.ends_with(".gz")) {
  if (compressed_) write_compressed("");  // An empty file is no gzip file.
  struct stat status {};
  if ((path ? stat(path_.c_str(), &status) : fstat(STDOUT_FILENO, &status)) != 0) return;
  if (S_ISREG(status.st_mode)) size_at_start_ = status.st_size;
  may_reach_screen_ = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) ||
                      ((path_ == "/dev/stdout" || path_ == "/dev/tty") && isatty(STDOUT_FILENO));
}

// A member for each write keeps the file readable at all times, with no ending to be written.
bool LineFile::write_compressed(std::string_view text) {
  const std::string member = gzip_member(text);
  try {
    if (!file_.write(member)) return false;
  } catch (const EnvironmentError&) {
    file_.cut_to(whole_lines_size_);
    throw;
  }
  compressed_size_ += member.size();
  if (compressed_size_ == member.size() || text.ends_with('\n')) whole_lines_size_ = compressed_size_;
  return true;
}

bool LineFile::write(std::string_view text) {
  if (compressed_) return write_compressed(text);
  try {
    return file_.write(text);
  } catch (const EnvironmentError&) {
    if (size_at_start_) drop_unfinished_line();
    throw;
  }
}

// The file itself says how much of the failed write arrived.
void LineFile::drop_unfinished_line() const {
  const int descriptor = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  std::array<char, 4096> block;
  int64_t end = lseek(descriptor, 0, SEEK_END);
  while (end > *size_at_start_) {
    const int64_t count = std::min<int64_t>(block.size(), end - *size_at_start_);
    if (pread(descriptor, block.data(), count, end - count) != count) break;
    const size_t kept = std::string_view(block.data(), count).rfind('\n') + 1;
    end += static_cast<int64_t>(kept) - count;
    if (kept > 0) break;
  }
  close(descriptor);
  if (end >= *size_at_start_) file_.cut_to(end);
}

}  // namespace tapdbg
