#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tapdbg/formats/byte_stream.h"

namespace tapdbg {

// A file that is read more than once, and must give the same content each time. Each block is hashed when it is
// first read, and compared with that hash whenever it is read again. The file's times would not do: a write sets them
// before its bytes arrive, and a write through a memory map may not set them at all.
// Copies share the hashes. Threads may share the file once it has been read to its end.
class DataFile {
 public:
  explicit DataFile(std::string path) : path_(std::move(path)) {}

  const std::string& path() const { return path_; }
  // The stream throws an InputError rather than give a byte of a block that has changed.
  ByteStream open() const;

 private:
  std::string path_;
  std::shared_ptr<std::vector<uint64_t>> hashes_ = std::make_shared<std::vector<uint64_t>>();
};

}  // namespace tapdbg
