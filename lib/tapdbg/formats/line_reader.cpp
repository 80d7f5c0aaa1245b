#include "tapdbg/formats/line_reader.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "tapdbg/base/error.h"
#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/machine.h"

namespace tapdbg {
namespace {

// Takes what has arrived, so that a live run is followed as it goes.
size_t read_standard_input(std::span<char> out) {
  while (true) {
    const ssize_t count = read(STDIN_FILENO, out.data(), out.size());
    if (count >= 0) return count;
    if (errno != EINTR && errno != EAGAIN) throw InputError("standard input: cannot be read: {}", std::strerror(errno));
    check_interrupt();
    pollfd ready{STDIN_FILENO, POLLIN, 0};
    poll(&ready, 1, 100);
  }
}

}  // namespace

LineReader::LineReader(const std::string& path) : name_(path == "-" ? "standard input" : path), buffer_(1 << 18) {
  if (path != "-") file_ = ByteStream::open(path, path);
}

std::optional<std::string_view> LineReader::next() {
  size_t searched = 0;
  do {
    const std::string_view held(buffer_.data() + start_, end_ - start_);
    if (const size_t length = held.find('\n', searched); length != std::string_view::npos) {
      start_ += length + 1;
      ++number_;
      return held.substr(0, length);
    }
    if (held.find('\0', searched) != std::string_view::npos)
      throw InputError("{}:{}: found binary data; expected lines of text", name_, number_ + 1);
    searched = held.size();
  } while (read_more());
  if (start_ == end_) return std::nullopt;
  ++number_;
  unterminated_ = true;
  start_ = end_;
  return std::string_view(buffer_.data(), end_);
}

bool LineReader::read_more() {
  check_interrupt();
  if (start_ > 0) std::memmove(buffer_.data(), buffer_.data() + start_, end_ - start_);
  end_ -= std::exchange(start_, 0);
  if (end_ == buffer_.size()) {
    require_memory(4 * buffer_.size(), fmt::format("line {} of {}", number_ + 1, name_));
    buffer_.resize(2 * buffer_.size());
  }
  const std::span<char> room = std::span(buffer_).subspan(end_);
  const size_t count = file_ ? file_->read(room) : read_standard_input(room);
  end_ += count;
  return count > 0;
}

}  // namespace tapdbg
