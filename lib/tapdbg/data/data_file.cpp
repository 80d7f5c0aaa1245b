#include "tapdbg/data/data_file.h"

#include <algorithm>

#include "tapdbg/base/error.h"
#include "tapdbg/base/hash.h"
#include "tapdbg/data/paths.h"

namespace tapdbg {
namespace {

class CheckedReader {
 public:
  CheckedReader(ByteStream stream, std::shared_ptr<std::vector<uint64_t>> hashes)
      : stream_(std::move(stream)), hashes_(std::move(hashes)) {}

  size_t read(std::span<char> out) {
    const size_t wanted = position_ / kBlockBytes;
    // Only blocks that have their hashes can be skipped.
    while (next_ <= wanted) load(std::min(wanted, hashes_->size()));
    const size_t count = block_.copy(out.data(), out.size(), std::min(position_ % kBlockBytes, block_.size()));
    position_ += count;
    return count;
  }

  void seek(uint64_t position) { position_ = position; }

 private:
  static constexpr size_t kBlockBytes = size_t{64} << 10;

  void load(size_t index) {
    const bool known = index < hashes_->size();
    try {
      stream_.skip((index - next_) * kBlockBytes);
      block_.resize(kBlockBytes);
      block_.resize(stream_.read(block_));
    } catch (const InputError&) {
      if (known) reject();  // A compressed file that is being rewritten looks damaged.
      throw;
    }
    const uint64_t hash = hash_text(block_);
    if (!known) hashes_->push_back(hash);
    if (hash != (*hashes_)[index]) reject();
    next_ = index + 1;
  }

  [[noreturn]] void reject() const {
    throw InputError(
        "{}: changed while it was in use; it is read more than once (in every epoch, if the data is larger than "
        "data.memory), so edit a copy",
        stream_.name());
  }

  ByteStream stream_;
  std::shared_ptr<std::vector<uint64_t>> hashes_;
  std::string block_;
  size_t next_ = 0;  // The block after that one.
  uint64_t position_ = 0;
};

}  // namespace

ByteStream DataFile::open() const {
  ByteStream stream = open_data_file(path_);
  const uint64_t size = stream.most_bytes_left();
  std::string name = stream.name();
  const auto reader = std::make_shared<CheckedReader>(std::move(stream), hashes_);
  return ByteStream::from([reader](std::span<char> out) { return reader->read(out); }, size, std::move(name),
                          [reader](uint64_t position) { reader->seek(position); });
}

}  // namespace tapdbg
