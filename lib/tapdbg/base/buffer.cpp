#include "tapdbg/base/buffer.h"

#include <sys/mman.h>

#include <cstring>
#include <new>

#include "tapdbg/base/machine.h"

namespace tapdbg {

Buffer::Buffer(size_t size) : size_(footprint(size)) {
  // Large tensors are walked with strides of many pages, which huge pages make cheap.
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool huge = size_ >= kHugePage;
  if (huge) require_memory(size_, "a tensor");
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kAlignment, size_) != 0) throw std::bad_alloc();
  bytes_.reset(static_cast<std::byte*>(memory));
#ifdef MADV_HUGEPAGE
  if (huge) madvise(memory, size_, MADV_HUGEPAGE);
#endif
  std::memset(memory, 0, size_);
}

Buffer::Buffer(const Buffer& other) : Buffer(other.size_ - kPadding) { std::memcpy(data(), other.data(), size_); }

Buffer& Buffer::operator=(const Buffer& other) {
  if (this == &other) return *this;
  if (size_ != other.size_ || !bytes_) return *this = Buffer(other);
  std::memcpy(data(), other.data(), size_);
  return *this;
}

}  // namespace tapdbg
