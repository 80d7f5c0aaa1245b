#include "tapdbg/base/shape.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "tapdbg/base/error.h"

namespace tapdbg {

int64_t element_count(std::span<const int64_t> shape) {
  if (std::ssize(shape) > kMaxRank) throw InputError("a tensor has {} axes; the limit is {}", shape.size(), kMaxRank);
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) throw InputError("the shape {} has a negative size", to_string(shape));
    empty = empty || size == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > kMaxElements)
      throw InputError("a tensor of shape {} is too large; the limit is {} elements", to_string(shape), kMaxElements);
  }
  return empty ? 0 : count;
}

std::vector<int64_t> strides_of(std::span<const int64_t> shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Index unravel(int64_t element, std::span<const int64_t> shape) {
  Index index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = element % shape[axis];
    element /= shape[axis];
  }
  return index;
}

std::string to_string(std::span<const int64_t> shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

}  // namespace tapdbg
