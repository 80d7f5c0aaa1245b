#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

namespace tapdbg {

// Zeroed bytes that start on a cache line and are followed by kPadding more. Kernels work in whole vectors, and the
// padding is what makes that safe at the end of a tensor.
class Buffer {
 public:
  static constexpr size_t kAlignment = 64;
  static constexpr size_t kPadding = 128;

  // Room for `size` bytes and their padding, as a whole number of cache lines.
  static constexpr size_t footprint(size_t size) {
    return (size + kAlignment - 1) / kAlignment * kAlignment + kPadding;
  }

  explicit Buffer(size_t size = 0);
  Buffer(const Buffer& other);
  Buffer& operator=(const Buffer& other);  // Keeps its address when the sizes agree.
  Buffer(Buffer&&) noexcept = default;
  Buffer& operator=(Buffer&&) noexcept = default;
  ~Buffer() = default;

  std::byte* data() { return bytes_.get(); }
  const std::byte* data() const { return bytes_.get(); }

 private:
  struct Free {
    void operator()(std::byte* bytes) const { std::free(bytes); }
  };
  size_t size_;
  std::unique_ptr<std::byte, Free> bytes_;
};

// Large tensors are walked with strides of many pages, and shuffled rows lie far apart. Huge pages make both cheap.
void prefer_huge_pages(void* memory, size_t size);

}  // namespace tapdbg
