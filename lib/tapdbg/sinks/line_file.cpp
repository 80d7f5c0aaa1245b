#include "tapdbg/sinks/line_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "tapdbg/base/error.h"

namespace tapdbg {

LineFile::LineFile(const std::optional<std::string>& path)
    : file_(path ? OutputFile(*path) : OutputFile::standard_output()), path_(path.value_or("/dev/stdout")) {
  struct stat status {};
  if ((path ? stat(path_.c_str(), &status) : fstat(STDOUT_FILENO, &status)) != 0) return;
  if (S_ISREG(status.st_mode)) size_at_start_ = status.st_size;
  may_reach_screen_ = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) ||
                      ((path_ == "/dev/stdout" || path_ == "/dev/tty") && isatty(STDOUT_FILENO));
}

bool LineFile::write(std::string_view text) {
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
