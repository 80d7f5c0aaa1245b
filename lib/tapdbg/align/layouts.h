#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "tapdbg/base/tensor.h"

// Two programs may hold the same values with their axes in another order, merged or split.
namespace tapdbg::align {

// How to rearrange a tensor. A reshape may follow.
struct Layout {
  std::vector<int64_t> axes;  // As for a transpose.
  // In place of that, for axes that both sides have flattened: where each element of a sample is found.
  std::vector<int64_t> order;
};

// Those that could turn one shape into another of the same size, the likeliest first. There is always one.
std::vector<Layout> layouts_between(const Shape& from, const Shape& to);

// Whether one tensor is the other with whole axes moved, merged or split. A reshape in place of a transpose is not.
bool keeps_axes(const TensorView& tensor, const TensorView& other);

void copy_in_layout(const TensorView& from, const Layout& layout, std::span<float> to);

// Values this close are meant to be the same.
inline constexpr double kSame = 1e-3;
// How far `other`, in that layout, is from `tensor`, relative to their size. It is from 0 to 1, and taken in a sample.
double distance(const TensorView& tensor, const TensorView& other, const Layout& layout);

// The results of a function of the elements of a shape. It is not tried along the axes that make no difference to it.
std::vector<int64_t> distinct_results(const Shape& shape, const std::function<int64_t(int64_t)>& function);

// What values have in common whatever their order. Those that are not finite count as 0.
struct Moments {
  explicit Moments(const TensorView& tensor);
  bool match(const Moments& other) const;
  double deviation() const;

  int64_t count;
  double mean = 0;
  double magnitude = 0;
  double square = 0;
};

}  // namespace tapdbg::align
