#include "tapdbg/graph/strided_copy.h"

#include <fmt/core.h>
#include <algorithm>
#include <array>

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
  if (dtype_ == DType::int64) {
    for (int64_t i = operands.first; i < operands.last; ++i)
      operands.out<int64_t>()[i] = operands.in<int64_t>(0)[position(i)];
    return;
  }
  // The kernel writes up to a vector past its range, where another thread may be. So the end goes through a buffer.
  const auto copy = active_kernels().copy_strided;
  const int64_t end = std::max(operands.first, operands.last - kWidestVector);
  copy(operands.in(0) + offset_, layout_, operands.first, end - operands.first, operands.out() + operands.first);
  if (end == operands.last) return;
  std::array<float, 2 * kWidestVector> buffer{};
  copy(operands.in(0) + offset_, layout_, end, operands.last - end, buffer.data());
  std::copy_n(buffer.data(), operands.last - end, operands.out() + end);
}

Rows StridedCopy::rows() const {
  // One stretch of memory, such as a time step, can be cut anywhere.
  if (layout_.shape[0] == 1 && layout_.strides[1] == 1 && count_ > 0 && count_ < available_) return {count_, 0b1};
  return {layout_.shape[0] * layout_.strides[0] == available_ ? layout_.shape[0] : 1};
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
