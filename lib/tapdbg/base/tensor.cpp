#include "tapdbg/base/tensor.h"

#include <algorithm>
#include <bit>

#include "tapdbg/base/error.h"

namespace tapdbg {

std::string_view to_string(DType dtype) {
  if (dtype == DType::float32) return "float32";
  return dtype == DType::int64 ? "int64" : "bool";
}

Tensor::Tensor(Shape shape, DType dtype)
    : dtype_(dtype), shape_(std::move(shape)), size_(element_count(shape_)), buffer_(size_ * element_size(dtype)) {}

Tensor::Tensor(Shape shape, std::span<const float> values) : Tensor(std::move(shape)) {
  if (std::ssize(values) != size_) throw InputError("{} values do not fill {}", values.size(), to_string(shape_));
  std::ranges::copy(values, floats().begin());
}

Tensor::Tensor(const TensorView& view) : Tensor(Shape(view.shape.begin(), view.shape.end()), view.dtype) {
  std::ranges::copy(view.bytes(), bytes().begin());
}

void flush_subnormals(std::span<float> values) {
  for (float& value : values) {
    const auto bits = std::bit_cast<uint32_t>(value);
    value = std::bit_cast<float>((bits & 0x7f800000U) == 0 ? bits & 0x80000000U : bits);
  }
}

}  // namespace tapdbg
