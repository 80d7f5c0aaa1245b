#include "tapdbg/graph/strided_copy.h"

#include <fmt/core.h>

namespace tapdbg {

std::string StridedCopy::describe() const {
  return fmt::format("{} offset={} shape={} strides={}", name_, offset_, to_string(layout_.shape),
                     to_string(layout_.strides));
}

Attributes StridedCopy::attributes() const {
  Attributes numbers = layout_.shape;
  numbers.insert(numbers.end(), layout_.strides.begin(), layout_.strides.end());
  numbers.push_back(offset_);
  return numbers;
}

void StridedCopy::run(const Operands& operands) const {
  // The kernel writes up to a vector past its range, where another thread may be.
  int64_t first = operands.first;
  const int64_t spare = operands.last == count_ ? 0 : kWidestVector;
  if (dtype_ != DType::int64 && operands.last - spare > first) {
    active_kernels().copy_strided(operands.in(0) + offset_, layout_, first, operands.last - spare - first,
                                  operands.out() + first);
    first = operands.last - spare;
  }
  for (; first < operands.last; ++first) {
    if (dtype_ == DType::int64) {
      operands.out<int64_t>()[first] = operands.in<int64_t>(0)[position(first)];
    } else {
      operands.out()[first] = operands.in(0)[position(first)];
    }
  }
}

Partition StridedCopy::partition() const {
  return {count_, kWidestVector, layout_.strides.back() == 1 ? count_ / 4 : count_};
}

int64_t StridedCopy::position(int64_t element) const {
  int64_t found = offset_;
  for (size_t axis = layout_.shape.size(); axis-- > 0; element /= layout_.shape[axis])
    found += element % layout_.shape[axis] * layout_.strides[axis];
  return found;
}

}  // namespace tapdbg
