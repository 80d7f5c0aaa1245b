#include "tapdbg/data/fingerprint.h"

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

}  // namespace tapdbg
