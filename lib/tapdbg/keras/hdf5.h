#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tapdbg/base/tensor.h"

namespace tapdbg {

// The limit on a model file, on each part of it once unpacked, and on all of its weights together.
inline constexpr uint64_t kMaxModelBytes = uint64_t{16} << 30;
// Deflate packs no tighter than this, so a part that claims to is damaged.
inline constexpr uint64_t kMaxPackingRatio = 1100;

// An HDF5 file in memory. It never leads to another file or to a plugin: links, external storage and filters other than
// HDF5's own are InputErrors, as is anything damaged. Paths have no leading slash; "" is the root.
class Hdf5File {
 public:
  explicit Hdf5File(std::string bytes);
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;
  ~Hdf5File();

  bool has(const std::string& path) const;
  // The strings of an attribute; none if it is absent.
  std::vector<std::string> texts(const std::string& path, const std::string& attribute) const;
  // Reals become float32, and integers int64.
  Tensor tensor(const std::string& path);

 private:
  std::string bytes_;
  uint64_t bytes_left_;  // Of what the datasets may unpack to.
  int64_t file_;
};

}  // namespace tapdbg
