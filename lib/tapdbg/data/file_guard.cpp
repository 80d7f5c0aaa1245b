#include "tapdbg/data/file_guard.h"

#include <sys/stat.h>

#include "tapdbg/base/error.h"
#include "tapdbg/base/hash.h"
#include "tapdbg/data/paths.h"

namespace tapdbg {

Fingerprint fingerprint_of(const std::string& path) {
  ByteStream stream = ByteStream::open(path, shown_path(path), ByteStream::Mode::raw);
  Fingerprint fingerprint{path};
  std::string block(size_t{64} << 10, '\0');  // Recordings store the hash, and it depends on this size.
  while (const size_t count = stream.read(block)) {
    fingerprint.hash = hash_text({block.data(), count}, fingerprint.hash);
    fingerprint.size += count;
  }
  return fingerprint;
}

FileGuard::FileGuard(const std::string& path) : content_{path}, stamp_(stamp()) {}

void FileGuard::remember_content() {
  content_ = fingerprint_of(content_.path);
  if (stamp() != stamp_) reject();
}

void FileGuard::check() {
  const Stamp now = stamp();
  if (now == stamp_) return;
  if (fingerprint_of(content_.path).hash != content_.hash) reject();
  stamp_ = now;
}

// The time of the last status change, unlike that of the last modification, cannot be set back.
FileGuard::Stamp FileGuard::stamp() const {
  struct stat status {};
  if (stat(content_.path.c_str(), &status) != 0) return {};  // An embedded example.
  return {static_cast<int64_t>(status.st_ino), status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

void FileGuard::reject() const {
  throw InputError(
      "{}: changed while it was in use; data larger than data.memory is read again in every epoch, so edit a copy",
      shown_path(content_.path));
}

}  // namespace tapdbg
