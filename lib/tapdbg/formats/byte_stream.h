#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace tapdbg {

inline constexpr uint64_t kMaxDecompressedBytes = uint64_t{64} << 30;

// The content of a file, front to back. gzip is known by its first bytes, and undone unless `raw` is asked for.
class ByteStream {
 public:
  enum class Mode { decompressed, raw };
  // `path` may name an embedded example. Errors start with `name`.
  static ByteStream open(const std::string& path, std::string name, Mode mode = Mode::decompressed);
  // `bytes` must outlive the stream.
  static ByteStream over(std::string_view bytes, std::string name);
  // At most `size` bytes from `read`, which returns how many it gave, and 0 at the end. With `seek`, which moves on to
  // a position, skipped bytes are not read.
  using Reader = std::function<size_t(std::span<char>)>;
  using Seeker = std::function<void(uint64_t)>;
  static ByteStream from(Reader read, uint64_t size, std::string name, Seeker seek = {});
  ByteStream(ByteStream&& other) noexcept;
  ByteStream& operator=(ByteStream&& other) noexcept;
  ~ByteStream();

  const std::string& name() const;
  // Fills `out`, and returns a smaller count only at the end.
  size_t read(std::span<char> out);
  // The next bytes, which stay to be read.
  std::string_view peek(size_t count);
  void skip(uint64_t count);
  // A bound on what is left, so that a header's claims can be refused before memory is set aside for them.
  uint64_t most_bytes_left() const;

 private:
  class Source;
  explicit ByteStream(std::unique_ptr<Source> source);

  std::unique_ptr<Source> source_;
  std::string peeked_;
};

}  // namespace tapdbg
