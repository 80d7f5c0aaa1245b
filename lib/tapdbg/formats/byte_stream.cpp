#include "tapdbg/formats/byte_stream.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <new>

#include "tapdbg/base/embedded.h"
#include "tapdbg/base/error.h"
#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

constexpr size_t kStoredBlock = size_t{64} << 10;
constexpr size_t kLongestRead = size_t{4} << 20;  // So that an interrupt is noticed soon.
constexpr uint64_t kBestDeflateRatio = 1032;

}  // namespace

// Stored bytes come from `pending_` and then from the descriptor or the reader, if there is one.
class ByteStream::Source {
 public:
  Source(std::string name, std::string_view bytes, int descriptor)
      : name_(std::move(name)), pending_(bytes), descriptor_(descriptor), stored_size_(bytes.size()) {
    struct stat status {};
    if (descriptor < 0 || fstat(descriptor, &status) != 0) return;
    if (S_ISREG(status.st_mode))
      seeker_ = [descriptor](uint64_t position) { lseek(descriptor, static_cast<off_t>(position), SEEK_SET); };
    stored_size_ = seeker_ ? status.st_size : kMaxDecompressedBytes;
  }
  Source(std::string name, Reader reader, Seeker seeker, uint64_t size)
      : name_(std::move(name)),
        descriptor_(-1),
        reader_(std::move(reader)),
        seeker_(std::move(seeker)),
        stored_size_(size) {}
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() {
    if (inflater_) inflateEnd(inflater_.get());
    if (descriptor_ >= 0) close(descriptor_);
  }

  const std::string& name() const { return name_; }

  void detect_gzip() {
    refill(2);
    if (!pending_.starts_with("\x1f\x8b")) return;
    inflater_ = std::make_unique<z_stream>();
    if (inflateInit2(inflater_.get(), MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  }

  size_t read_some(std::span<char> out) {
    check_interrupt();
    out = out.first(std::min(out.size(), kLongestRead));
    const size_t count = inflater_ ? inflate_some(out) : copy_some(out);
    position_ += count;
    if (inflater_ && position_ > kMaxDecompressedBytes)
      throw InputError("{}: decompresses to more than the limit of {}; split it into several files", name_,
                       format_bytes(kMaxDecompressedBytes));
    return count;
  }

  void skip(uint64_t count) {
    if (seeker_ && !inflater_ && count > pending_.size()) {
      position_ += count;
      pending_ = {};
      seeker_(position_);
      return;
    }
    std::array<char, kStoredBlock> ignored;
    while (count > 0) {
      const size_t passed = read_some({ignored.data(), std::min<uint64_t>(count, ignored.size())});
      if (passed == 0) return;
      count -= passed;
    }
  }

  uint64_t most_bytes_left() const {
    const uint64_t size = inflater_ ? std::min(stored_size_ * kBestDeflateRatio, kMaxDecompressedBytes) : stored_size_;
    return size - std::min(size, position_);
  }

 private:
  size_t read_descriptor(std::span<char> out) const {
    if (reader_) return reader_(out);
    while (descriptor_ >= 0) {
      const ssize_t count = ::read(descriptor_, out.data(), out.size());
      if (count >= 0) return count;
      if (errno != EINTR) throw InputError("{}: cannot be read: {}", name_, std::strerror(errno));
      check_interrupt();
    }
    return 0;
  }

  bool refill(size_t most) {
    if (!pending_.empty()) return true;
    block_.resize(most);
    pending_ = {block_.data(), read_descriptor(block_)};
    return !pending_.empty();
  }

  size_t copy_some(std::span<char> out) {
    if (pending_.empty() && out.size() >= kStoredBlock / 4) return read_descriptor(out);
    refill(kStoredBlock);
    const size_t count = pending_.copy(out.data(), out.size());
    pending_.remove_prefix(count);
    return count;
  }

  size_t inflate_some(std::span<char> out) {
    z_stream& z = *inflater_;
    z.next_out = reinterpret_cast<Bytef*>(out.data());
    z.avail_out = out.size();
    while (z.avail_out > 0) {
      const bool more = refill(kStoredBlock);
      if (between_members_) {  // `cat a.gz b.gz` is a gzip file too, and tape tools pad with zeros.
        if (!more) break;
        pending_.remove_prefix(std::min(pending_.find_first_not_of('\0'), pending_.size()));
        if (pending_.empty()) continue;
        inflateReset(&z);
      }
      z.next_in = reinterpret_cast<const Bytef*>(pending_.data());
      z.avail_in = std::min(pending_.size(), kLongestRead);
      const size_t offered = z.avail_in;
      const int status = inflate(&z, Z_NO_FLUSH);
      pending_.remove_prefix(offered - z.avail_in);
      between_members_ = status == Z_STREAM_END;
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status == Z_BUF_ERROR) throw InputError("{}: the gzip data is cut short; copy the file again", name_);
      if (status != Z_OK && !between_members_)
        throw InputError("{}: the gzip data is damaged ({}); copy the file again", name_, z.msg ? z.msg : "no reason");
    }
    return out.size() - z.avail_out;
  }

  std::string name_;
  std::string_view pending_;
  int descriptor_;
  Reader reader_;
  Seeker seeker_;
  uint64_t stored_size_;
  uint64_t position_ = 0;  // In the content.
  std::string block_;
  std::unique_ptr<z_stream> inflater_;
  bool between_members_ = false;
};

ByteStream ByteStream::open(const std::string& path, std::string name, Mode mode) {
  const auto embedded = embedded_content(path);
  const int descriptor = embedded ? -1 : ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (!embedded && descriptor < 0) throw InputError("{}: cannot be read: {}", name, std::strerror(errno));
  auto source = std::make_unique<Source>(std::move(name), embedded.value_or(""), descriptor);
  if (mode == Mode::decompressed) source->detect_gzip();
  return ByteStream(std::move(source));
}

ByteStream ByteStream::over(std::string_view bytes, std::string name) {
  auto source = std::make_unique<Source>(std::move(name), bytes, -1);
  source->detect_gzip();
  return ByteStream(std::move(source));
}

ByteStream ByteStream::from(Reader read, uint64_t size, std::string name, Seeker seek) {
  return ByteStream(std::make_unique<Source>(std::move(name), std::move(read), std::move(seek), size));
}

ByteStream::ByteStream(std::unique_ptr<Source> source) : source_(std::move(source)) {}
ByteStream::ByteStream(ByteStream&&) noexcept = default;
ByteStream& ByteStream::operator=(ByteStream&&) noexcept = default;
ByteStream::~ByteStream() = default;

const std::string& ByteStream::name() const { return source_->name(); }

size_t ByteStream::read(std::span<char> out) {
  size_t filled = peeked_.copy(out.data(), out.size());
  peeked_.erase(0, filled);
  while (filled < out.size()) {
    const size_t count = source_->read_some(out.subspan(filled));
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

std::string_view ByteStream::peek(size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(read(bytes));
  peeked_.insert(0, bytes);
  return std::string_view(peeked_).substr(0, count);
}

void ByteStream::skip(uint64_t count) {
  const size_t peeked = std::min<uint64_t>(count, peeked_.size());
  peeked_.erase(0, peeked);
  source_->skip(count - peeked);
}

uint64_t ByteStream::most_bytes_left() const { return peeked_.size() + source_->most_bytes_left(); }

}  // namespace tapdbg
