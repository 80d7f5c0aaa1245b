#include "tapdbg/base/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <new>

#include "tapdbg/base/machine.h"

namespace tapdbg {

constexpr size_t kHugePage = size_t{2} << 20;

void prefer_huge_pages(void* memory, size_t size) {
  if (size < kHugePage) return;
  // Whole pages, or the mapping would be split and could no longer grow in place.
  const size_t offset = reinterpret_cast<uintptr_t>(memory) % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(static_cast<char*>(memory) - offset, size + offset, MADV_HUGEPAGE);
}

Buffer::Buffer(size_t size) : size_(footprint(size)) {
  const bool huge = size_ >= kHugePage;
  if (huge) require_memory(size_, "a tensor");
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kAlignment, size_) != 0) throw std::bad_alloc();
  bytes_.reset(static_cast<std::byte*>(memory));
  prefer_huge_pages(memory, size_);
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
