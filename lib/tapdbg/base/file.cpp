#include "tapdbg/base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <optional>
#include <utility>

#include "tapdbg/base/embedded.h"
#include "tapdbg/base/error.h"
#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

namespace fs = std::filesystem;

bool is_regular(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

int open_to_write(const std::string& path, OutputFile::Mode mode) {
  const int where = mode == OutputFile::Mode::append ? O_APPEND : O_TRUNC;
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | where, 0666);
  if (descriptor >= 0) return descriptor;
  if (errno == EINTR) check_interrupt();  // A named pipe had no reader.
  throw EnvironmentError("{}: cannot be written: {}", path, std::strerror(errno));
}

}  // namespace

std::string read_file(const std::string& path, uint64_t limit) {
  if (const auto content = embedded_content(path)) return std::string(*content);
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw InputError("{}: cannot be read: {}", path, std::strerror(errno));
  std::string content;
  std::array<char, 1 << 16> block;
  while (!std::feof(file.get()) && !std::ferror(file.get())) {
    content.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (content.size() > limit) throw InputError("{}: is larger than the limit of {}", path, format_bytes(limit));
  }
  check_interrupt();
  if (std::ferror(file.get())) throw InputError("{}: cannot be read: {}", path, std::strerror(errno));
  return content;
}

void replace_file(const std::string& path, std::string_view content) {
  std::error_code error;
  if (fs::exists(path, error) && !fs::is_regular_file(path, error)) {  // A device or a pipe cannot be renamed over.
    OutputFile(path).write(content);
    return;
  }
  const std::string target = fs::is_symlink(path, error) ? fs::weakly_canonical(path, error).string() : path;
  const std::string draft = fmt::format("{}.{}.tmp", target, getpid());
  try {
    OutputFile file(draft);
    if (const fs::file_status earlier = fs::status(target, error); fs::exists(earlier))
      fs::permissions(draft, earlier.permissions(), error);
    file.write(content);
    file.sync();
    if (std::rename(draft.c_str(), target.c_str()) != 0)
      throw EnvironmentError("{}: cannot be written: {}", draft, std::strerror(errno));
  } catch (const EnvironmentError& failure) {
    std::remove(draft.c_str());
    // The user knows the file by its own name.
    throw EnvironmentError("{}: {}", path, failure.message());
  }
}

void publish_file(const std::string& path, std::string_view content) {
  const std::string draft = path + ".tmp";
  try {
    OutputFile file(draft);
    file.write(content);
    file.flush();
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

void require_writable(const std::string& path) {
  std::error_code error;
  if (path.empty() || fs::is_directory(path, error)) throw InputError("'{}' is a folder; expected a file name", path);
  const fs::path checked = fs::exists(path, error) ? fs::path(path) : fs::absolute(path).parent_path() / ".";
  if (access(checked.c_str(), W_OK) != 0) throw InputError("{}: cannot be written: {}", path, std::strerror(errno));
}

void refuse_overwriting(const std::string& output, std::span<const std::string> inputs) {
  std::error_code error;
  if (!fs::is_regular_file(output, error)) return;
  for (const std::string& input : inputs)
    if (fs::equivalent(output, input, error))
      throw InputError("{}: is an input of this command, and would be overwritten; choose another name", output);
}

void occupy_standard_descriptors() {
  // Input and output are opened the wrong way round, so that using them still fails.
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", descriptor == STDOUT_FILENO ? O_RDONLY : O_WRONLY);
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

OutputFile::OutputFile(std::string name, int descriptor)
    : path_(std::move(name)), descriptor_(descriptor), may_stall_(!is_regular(descriptor)) {}

OutputFile::OutputFile(const std::string& path, Mode mode) : OutputFile(path, open_to_write(path, mode)) {}

OutputFile OutputFile::standard_output() { return {"standard output", fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)}; }

OutputFile::OutputFile(OutputFile&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)), may_stall_(other.may_stall_) {}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void OutputFile::fail() const { throw EnvironmentError("{}: cannot be written: {}", path_, std::strerror(errno)); }

bool OutputFile::write(std::string_view bytes) {
  using Clock = std::chrono::steady_clock;
  std::optional<WakeOnInterrupt> wake;
  if (may_stall_) wake.emplace();
  for (Clock::time_point progress = Clock::now(); !bytes.empty();) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
      progress = Clock::now();
    } else if (errno == EPIPE) {
      return false;
    } else if (errno == EAGAIN) {  // The reader made the pipe non-blocking.
      pollfd ready{descriptor_, POLLOUT, 0};
      poll(&ready, 1, -1);
    } else if (errno != EINTR) {
      fail();
    }
    if (!interrupt_pending()) progress = Clock::now();
    if (Clock::now() - progress > std::chrono::seconds(1)) check_interrupt();
  }
  return true;
}

void OutputFile::cut_to(uint64_t size) const {
  if (ftruncate(descriptor_, static_cast<off_t>(size)) == 0) lseek(descriptor_, 0, SEEK_END);
}

// Closing any descriptor of a file flushes it.
void OutputFile::flush() const {
  const int copy = may_stall_ ? -1 : fcntl(descriptor_, F_DUPFD_CLOEXEC, 0);
  if (copy >= 0 && close(copy) != 0 && errno != EINTR) fail();
}

void OutputFile::sync() const {
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail();
  flush();
}

void write_standard_output(std::string_view text) {
  OutputFile file = OutputFile::standard_output();
  file.write(text);
  file.flush();
}

}  // namespace tapdbg
