#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "tapdbg/base/buffer.h"
#include "tapdbg/base/shape.h"

namespace tapdbg {

// A bool is stored as the float 0 or 1, so that the float kernels serve it.
enum class DType : uint8_t { float32, int64, boolean };

std::string_view to_string(DType dtype);
inline size_t element_size(DType dtype) { return dtype == DType::int64 ? sizeof(int64_t) : sizeof(float); }

// Row-major values that someone else owns.
struct TensorView {
  DType dtype = DType::float32;
  std::span<const int64_t> shape;
  const void* data = nullptr;
  int64_t size = 0;

  std::span<const float> floats() const { return {static_cast<const float*>(data), static_cast<size_t>(size)}; }
  std::span<const int64_t> integers() const { return {static_cast<const int64_t*>(data), static_cast<size_t>(size)}; }
  std::span<const std::byte> bytes() const { return {static_cast<const std::byte*>(data), size * element_size(dtype)}; }
  // An element of any type, for code that is not in a hurry.
  double at(int64_t element) const {
    return dtype == DType::int64 ? static_cast<double>(integers()[element]) : floats()[element];
  }
};

// Row-major values in a padded Buffer, so any kernel can work on them.
class Tensor {
 public:
  Tensor() : Tensor(Shape{}) {}
  explicit Tensor(Shape shape, DType dtype = DType::float32);  // All zeros.
  Tensor(Shape shape, std::span<const float> values);
  explicit Tensor(const TensorView& view);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }

  void* data() { return buffer_.data(); }
  std::span<float> floats() { return {static_cast<float*>(data()), static_cast<size_t>(size_)}; }
  std::span<int64_t> integers() { return {static_cast<int64_t*>(data()), static_cast<size_t>(size_)}; }
  std::span<std::byte> bytes() { return {buffer_.data(), size_ * element_size(dtype_)}; }
  TensorView view() const { return {dtype_, shape_, buffer_.data(), size_}; }

 private:
  DType dtype_;
  Shape shape_;
  int64_t size_;
  Buffer buffer_;
};

// Arithmetic treats a subnormal as zero, but copying does not. So values are flushed on their way in.
void flush_subnormals(std::span<float> values);

}  // namespace tapdbg
