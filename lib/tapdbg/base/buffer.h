#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>

namespace tapdbg {

struct FreeMemory {
  void operator()(void* memory) const { std::free(memory); }
};
template <typename T>
using Malloced = std::unique_ptr<T, FreeMemory>;

// Unlike a vector's growth, this need not hold the elements twice, and leaves the new ones untouched.
template <typename T>
void reallocate(Malloced<T>& elements, size_t count) {
  T* const before = elements.release();
  auto* const after = static_cast<T*>(std::realloc(before, count * sizeof(T)));
  elements.reset(after != nullptr ? after : before);
  if (after == nullptr) throw std::bad_alloc();
}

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
  size_t size_;
  Malloced<std::byte> bytes_;
};

// Large tensors are walked with strides of many pages, and shuffled rows lie far apart. Huge pages make both cheap.
void prefer_huge_pages(void* memory, size_t size);

}  // namespace tapdbg
