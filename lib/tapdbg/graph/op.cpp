#include "tapdbg/graph/op.h"

#include <numeric>

namespace tapdbg {

std::vector<int64_t> strided_range(int64_t first, int64_t count, int64_t stride) {
  std::vector<int64_t> elements(count);
  for (int64_t i = 0; i < count; ++i) elements[i] = first + i * stride;
  return elements;
}

std::vector<int64_t> broadcast_strides(const Shape& from, const Shape& to) {
  std::vector<int64_t> strides = strides_of(from);
  for (size_t axis = 0; axis < from.size(); ++axis)
    if (from[axis] == 1) strides[axis] = 0;
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return strides;
}

int64_t broadcast_source(const Shape& from, const Shape& to, int64_t element) {
  if (from == to) return element;
  const Index index = unravel(element, to);
  return std::inner_product(index.begin(), index.end(), broadcast_strides(from, to).begin(), int64_t{0});
}

StridedLayout coalesced(const StridedLayout& layout) {
  StridedLayout simple;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    const int64_t size = layout.shape[axis];
    if (size == 1) continue;
    if (!simple.shape.empty() && simple.strides.back() == size * layout.strides[axis]) {
      simple.shape.back() *= size;
      simple.strides.back() = layout.strides[axis];
    } else {
      simple.shape.push_back(size);
      simple.strides.push_back(layout.strides[axis]);
    }
  }
  while (simple.shape.size() < 2) {
    simple.shape.insert(simple.shape.begin(), 1);
    simple.strides.insert(simple.strides.begin(), 0);
  }
  return simple;
}

AxisView axis_view(const Shape& shape, int64_t axis) {
  const std::span sizes(shape);
  return {element_count(sizes.first(axis)), shape[axis], element_count(sizes.subspan(axis + 1))};
}

}  // namespace tapdbg
